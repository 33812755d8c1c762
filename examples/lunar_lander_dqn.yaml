# DQN on LunarLander, after `pip install box2d`:  a3c-lab --config examples/lunar_lander_dqn.yaml
env:
  id: LunarLander-v3
trainer:
  algorithm: dqn
  huber_delta: 5
  rollout_length: 16
  updates_per_step: 0.25
  # With a large buffer and a slow target network, the lander learns to hover and rarely lands.
  replay_steps: 15_000
  target_period: 20
cluster:
  num_envs: 2
evaluation:
  every_secs: 5
run:
  log_dir: runs/lunar_lander_dqn
  max_env_steps: 200_000
