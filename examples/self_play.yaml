# A team game, learned against itself:  a3c-lab --config examples/self_play.yaml
env:
  id: envs.skirmish:Skirmish
trainer:
  algorithm: ppo
  rollout_length: 32
  learning_rate: {start: 2e-3, end: 0}
  entropy_weight: 0.01
self_play:
  past_share: 0.2
cluster:
  num_envs: 32 # seats, so 16 games
run:
  log_dir: runs/self_play
  max_env_steps: 400_000
  save_steps: 20_000
  keep_every: 20_000 # earlier versions, for `evaluate --opponent`
