# DQN with its defaults:  a3c-lab --config examples/dqn.yaml
env:
  id: Acrobot-v1
trainer:
  algorithm: dqn
evaluation:
  every_secs: 3
run:
  log_dir: runs/dqn
  max_env_steps: 80_000
