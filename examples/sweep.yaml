# Choosing settings on validation:  a3c-lab sweep --config examples/sweep.yaml
# Then, once:                       a3c-lab backtest runs/reverting/sweep/chosen
# The same config, fold by fold:    a3c-lab walk-forward --config examples/sweep.yaml
env:
  id: Trading-v0
  kwargs:
    data: mean_reverting
    commission: 0.0002
    actions: target
    reward: scaled_return
    episode_bars: 128
trainer:
  discount: 0.95
cluster:
  num_envs: 128
run:
  log_dir: runs/reverting
  max_env_steps: 500_000
sweep:
  parameters:
    trainer.learning_rate: {low: 1e-3, high: 3e-2, log: true}
    env.kwargs.window: [10, 30, 60]
  trials: 6
  prune: true
walk_forward:
  folds: 3
