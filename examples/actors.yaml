# CartPole, played by two actors for one learner:  a3c-lab --config examples/actors.yaml
env:
  id: CartPole-v1
trainer:
  algorithm: impala
  learning_rate: {start: 2e-3, end: 0}
  entropy_weight: {start: 0.003, end: 0}
  normalize_returns: true
actors:
  count: 2
  transport: zeromq
cluster:
  num_workers: 1
run:
  log_dir: runs/actors
  max_env_steps: 500_000
