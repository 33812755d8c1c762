# PPO with continuous actions:  a3c-lab --config examples/pendulum.yaml
env:
  id: Pendulum-v1
policy:
  normalize_observations: true
trainer:
  algorithm: ppo
  discount: 0.95
  learning_rate: {start: 3e-3, end: 0, hold: 0.4}
  epochs: 8
run:
  log_dir: runs/pendulum
  max_env_steps: 200_000
