# Minute bars of 2017: January and February to train, March to test.
env:
  id: Trading-v0
  kwargs:
    splits: [2017-03-01, 2017-03-01]
    spread: 0.00002 # with the commission, 0.6 pips for a round trip, as on a retail ECN account
    commission: 0.00002
    actions: target
    reward: scaled_return
    window: 60
    skip_frame: 10
    episode_bars: 1280
trainer:
  discount: 0.95
  learning_rate: {start: 2e-2, end: 0}
cluster:
  num_envs: 128
run:
  max_env_steps: 2_000_000
