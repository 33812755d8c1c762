# Ten jobs on ten machines:  a3c-lab --config examples/jobshop.yaml
env:
  id: JobShop-v0
  kwargs: {jobs: 10, machines: 10}
policy:
  kwargs: {width: 48}
trainer:
  algorithm: gaz
  method: vanilla
  simulations: 12
  value_scale: 0.1
  updates_per_game: 0.5
  learning_rate: {start: 3e-3, end: 0}
evaluation:
  episodes: 256
  every_secs: 30
cluster:
  num_envs: 128
run:
  log_dir: runs/jobshop
  max_env_steps: 1_000_000
