# Tours of 20 cities:  a3c-lab --config examples/tsp.yaml
env:
  id: TSP-v0
  kwargs: {cities: 20}
policy:
  kwargs: {width: 48}
trainer:
  algorithm: gaz
  method: vanilla
  value_scale: 0.2
  updates_per_game: 0.2
  learning_rate: {start: 3e-3, end: 0}
evaluation:
  episodes: 256
  every_secs: 30
cluster:
  num_envs: 128
run:
  log_dir: runs/tsp
  max_env_steps: 1_000_000
