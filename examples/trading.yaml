# Trading a sine wave:  a3c-lab --config examples/trading.yaml
# Or your own prices:   add --set env.kwargs.data=prices.csv run.log_dir=runs/mine
env:
  id: Trading-v0
  kwargs:
    data: sine
    commission: 0.0005
    actions: target # flat, long or short
    reward: scaled_return # the same size whether bars move 0.002% or 5%
    episode_bars: 256
trainer:
  discount: 0.98
  gae_lambda: 0.9
  entropy_weight: 0
  learning_rate: {start: 2e-2, end: 0}
cluster:
  num_envs: 128
run:
  log_dir: runs/trading
  max_env_steps: 2_000_000
