# A portfolio, by the direct gradient:  a3c-lab --config examples/portfolio.yaml
# Then:                                 a3c-lab backtest runs/portfolio
env:
  id: Trading-v0
  kwargs:
    data: planted_portfolio # or your own wide table, long table or folder
    commission: 0.0002
    # max_weight: 0.1
    # net_exposure: [-0.1, 0.1]
trainer:
  algorithm: direct
run:
  log_dir: runs/portfolio
