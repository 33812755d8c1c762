# Target weights over two instruments:  a3c-lab --config examples/portfolio.yaml
# Then:                                 a3c-lab backtest runs/portfolio
env:
  id: Trading-v0
  kwargs:
    data: {cycle: sine, noise: random_walk} # or a long table, a wide table or a folder
    commission: 0.0002
    actions: continuous
    window: 5
    reward: risk_adjusted_return # which seeks a Sharpe ratio, where others seek profit
    episode_bars: 128
trainer:
  discount: 0.9
  gae_lambda: 0.7
  learning_rate: {start: 3e-3, end: 0}
cluster:
  num_envs: 32
run:
  log_dir: runs/portfolio
  max_env_steps: 400_000
