# PPO with continuous actions:  python -m launcher --config examples/pendulum.yaml
env:
  id: Pendulum-v1
trainer:
  algorithm: ppo
  discount: 0.9
  learning_rate: 3e-3
  epochs: 8
run:
  log_dir: runs/pendulum
  max_env_steps: 200_000
