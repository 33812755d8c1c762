# CartPole on a real cluster, in a few seconds:  a3c-lab --config examples/cartpole.yaml
env:
  id: CartPole-v1
policy:
  normalize_observations: true
trainer:
  algorithm: a3c
  rollout_length: 20
  learning_rate: {start: 1e-3, end: 0}
  entropy_weight: {start: 0.003, end: 0}
  normalize_returns: true
cluster:
  num_workers: 2
  num_ps: 1
  num_envs: 16
run:
  log_dir: runs/cartpole
  max_env_steps: 500_000
