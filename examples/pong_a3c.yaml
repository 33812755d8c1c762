# Pong from pixels by A3C:  a3c-lab --config examples/pong_a3c.yaml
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
  rollout_length: 10
  discount: 0.99 # with 0.98 and rollouts of 5 it learns to return the ball, but not to win
  gae_lambda: 0.95
  learning_rate: {start: 1e-3, end: 0, hold: 0.85}
  entropy_weight: {start: 0.01, end: 0, hold: 0.5}
evaluation: # greedy play can lose every point the same way, so keep weights that do not
  episodes: 16
  first_step: 1_100_000
  every_steps: 100_000
cluster:
  num_workers: 2
  num_ps: 1
  num_envs: 16
run:
  log_dir: runs/pong_a3c
  max_env_steps: 1_600_000
  save_secs: 120
