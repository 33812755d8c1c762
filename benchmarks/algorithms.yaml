# For each task: the return to reach, the peer's algorithm, and our config, on 1 ps and 2 workers.
CartPole, A3C:
  target: 475
  peer: a2c
  config:
    env: {id: CartPole-v1}
    trainer: {algorithm: a3c, learning_rate: 2e-3, entropy_weight: 0.01, normalize_returns: false}
    run: {max_env_steps: 1_000_000}
CartPole, IMPALA:
  target: 475
  peer: a2c
  config:
    env: {id: CartPole-v1}
    trainer: {algorithm: impala, learning_rate: 2e-3}
    run: {max_env_steps: 1_000_000}
CartPole, PPO:
  target: 475
  peer: ppo
  config:
    env: {id: CartPole-v1}
    trainer: {algorithm: ppo, learning_rate: 3e-3}
    run: {max_env_steps: 1_000_000}
Acrobot, PPO:
  target: -90
  peer: ppo
  config:
    env: {id: Acrobot-v1}
    policy: {normalize_observations: true}
    trainer:
      algorithm: ppo
      rollout_length: 32
      gae_lambda: 0.9
      learning_rate: 3e-3
      epochs: 3
      minibatches: 2
    run: {max_env_steps: 1_000_000}
Pendulum, PPO:
  target: -200
  peer: ppo
  config:
    env: {id: Pendulum-v1}
    policy: {normalize_observations: true}
    trainer: {algorithm: ppo, discount: 0.95, learning_rate: 3e-3, epochs: 8}
    run: {max_env_steps: 500_000}
LunarLander, PPO:
  target: 200
  peer: ppo
  config:
    env: {id: LunarLander-v3}
    policy: {normalize_observations: true}
    trainer:
      algorithm: ppo
      rollout_length: 128
      discount: 0.999
      gae_lambda: 0.98
      entropy_weight: 0.01
      learning_rate: 2e-3
    run: {max_env_steps: 2_000_000}
CartPole without velocities, PPO with an LSTM:
  target: 400
  config:
    env: {id: "benchmarks.tasks:cartpole_without_velocities"}
    policy: {core: lstm, core_size: 32, hidden_sizes: [32], normalize_observations: true}
    trainer: {algorithm: ppo, learning_rate: 3e-3}
    run: {max_env_steps: 1_000_000}
