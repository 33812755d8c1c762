# SAC with its defaults:  a3c-lab --config examples/sac.yaml
env:
  id: Pendulum-v1
trainer:
  algorithm: sac
run:
  log_dir: runs/sac
  max_env_steps: 15_000
