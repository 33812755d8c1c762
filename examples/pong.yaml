# Pong from pixels, in about five minutes:  a3c-lab --config examples/pong.yaml
env:
  id: ALE/Pong-v5
  kwargs:
    repeat_action_probability: 0 # no sticky actions
    img_height: 55
    img_width: 42
    crop_rows: [9, 51] # the court, without the score
policy:
  encoder: small_cnn
  normalize_layers: true
  bfloat16: true
trainer:
  algorithm: ppo
  rollout_length: 32
  epochs: 3
  discount: 0.98
  gae_lambda: 0.95
  normalize_returns: false # the rewards are already of size 1
  optimizer: muon # learns in fewer steps than Adam here
  learning_rate: {start: 4e-3, end: 0}
  entropy_weight: {start: 0.01, end: 0}
evaluation: # Pong is deterministic, so a greedy policy with one blind spot can lose every point
  first_step: 330_000
  every_steps: 30_000
  episodes: 12
  target: 19
cluster:
  num_workers: 2
  num_ps: 1
  num_envs: 16
run:
  log_dir: runs/pong
  max_env_steps: 470_000
  save_secs: 120
