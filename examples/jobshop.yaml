# Ten jobs on ten machines:  python -m launcher --config examples/jobshop.yaml
env:
  id: JobShop-v0
  kwargs: {jobs: 10, machines: 10}
trainer:
  algorithm: gaz
  method: vanilla
  learning_rate: {start: 2e-3, end: 0}
cluster:
  num_envs: 64
run:
  log_dir: runs/jobshop
  max_env_steps: 1_000_000
