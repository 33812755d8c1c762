# PPO with an evaluator, after `pip install box2d`:
#   a3c-lab --config examples/lunar_lander.yaml
#   a3c-lab evaluate runs/lunar_lander --video landing.gif
env:
  id: LunarLander-v3
policy:
  normalize_observations: true
trainer:
  algorithm: ppo
  rollout_length: 128
  discount: 0.999
  gae_lambda: 0.98
  entropy_weight: 0.01
  learning_rate: {start: 2e-3, end: 0, hold: 0.5}
evaluation:
  episodes: 10
run:
  log_dir: runs/lunar_lander
  max_env_steps: 600_000
