# CartPole with V-trace:  a3c-lab --config examples/impala.yaml
env:
  id: CartPole-v1
trainer:
  algorithm: impala
  learning_rate: {start: 2e-3, end: 0}
  entropy_weight: {start: 0.003, end: 0}
  normalize_returns: true
run:
  log_dir: runs/impala
  max_env_steps: 500_000
