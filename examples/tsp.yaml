# Tours of 20 cities:  python -m launcher --config examples/tsp.yaml
env:
  id: TSP-v0
  kwargs: {cities: 20}
trainer:
  algorithm: gaz
  method: vanilla
  learning_rate: {start: 2e-3, end: 0}
cluster:
  num_envs: 64
run:
  log_dir: runs/tsp
  max_env_steps: 1_000_000
