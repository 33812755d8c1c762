# DQN on CartPole:  a3c-lab --config examples/cartpole_dqn.yaml
env:
  id: CartPole-v1
policy:
  normalize_observations: true
trainer:
  algorithm: dqn
evaluation:
  every_secs: 1
  target: 500
run:
  log_dir: runs/cartpole_dqn
  max_env_steps: 100_000
