env: {id: CartPole-v1}
trainer:
  normalize_returns: true
  learning_rate: {start: 1e-3, end: 1e-5, steps: 5_000_000}
cluster: {max_restarts: 100}
run: {max_env_steps: null, save_secs: 1, keep_last: 100_000}
