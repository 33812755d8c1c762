# Target weights over two instruments:  python -m launcher --config examples/portfolio.yaml
# Then:                                 python -m launcher backtest runs/portfolio
env:
  id: Trading-v0
  kwargs:
    data: {cycle: sine, noise: random_walk} # or {SPY: spy.csv, BTC: btc.csv}
    data_options: {bars: 20_000}
    commission: 0.0002
    actions: continuous
    reward: scaled_return
    episode_bars: 128
trainer:
  discount: 0.9
  learning_rate: {start: 1e-3, end: 0}
cluster:
  num_envs: 128
run:
  log_dir: runs/portfolio
  max_env_steps: 1_000_000
