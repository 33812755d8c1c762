# Three agents that cover three landmarks, after `pip install mpe2`:
#   a3c-lab --config examples/team.yaml
env:
  id: mpe2.simple_spread_v4:parallel_env
policy:
  normalize_observations: true
trainer:
  algorithm: ppo
  discount: 0.95
run:
  log_dir: runs/team
  max_env_steps: 600_000
