# Ape-X: actors that explore at different rates, and a learner with prioritised replay.
# a3c-lab --config examples/apex.yaml
env:
  id: Acrobot-v1
trainer:
  algorithm: dqn
  rollout_length: 16
  priority_exponent: 0.6
  epsilon: 0.4
  epsilon_spread: 7 # the environments' rates range from 0.4 down to 0.4 ** 8
actors:
  count: 2
cluster:
  num_workers: 1
run:
  log_dir: runs/apex
  max_env_steps: 100_000
