# Pong from pixels, on two cores:  python -m launcher --config examples/pong.yaml
env:
  id: ALE/Pong-v5
  kwargs:
    repeat_action_probability: 0 # no sticky actions
    img_height: 42
    img_width: 42
policy:
  encoder: small_cnn
trainer:
  algorithm: a3c
  rollout_length: 5
  discount: 0.98
  gae_lambda: 0.9
  learning_rate: {start: 1e-3, end: 5e-4}
  entropy_weight: {start: 0.01, end: 0.001} # held at 0.01, training scores stall near +7
cluster:
  num_workers: 2
  num_ps: 1
  num_envs: 16
run:
  log_dir: runs/pong
  max_env_steps: 1_850_000
  save_secs: 120
