# TD3 with its defaults:  a3c-lab --config examples/td3.yaml
env:
  id: Pendulum-v1
trainer:
  algorithm: td3
run:
  log_dir: runs/td3
  max_env_steps: 10_000
