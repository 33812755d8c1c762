# Two algorithms over five seeds:  a3c-lab sweep --config examples/algorithms.yaml
# Their learning curves:           a3c-lab compare runs/algorithms
env:
  id: CartPole-v1
cluster:
  num_ps: 0
run:
  log_dir: runs/algorithms
  max_env_steps: 60_000
sweep:
  parameters:
    trainer.algorithm: [a3c, ppo]
    trainer.epochs: [1, 4] # only PPO has it
  seeds: [0, 1, 2, 3, 4]
  parallel: auto
