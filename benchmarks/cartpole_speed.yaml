# 64 environments in all, with the network and optimizer of Stable-Baselines3's A2C.
env: {id: CartPole-v1}
policy: {hidden_sizes: [64, 64], share_encoder: false, normalize_observations: false}
trainer:
  rollout_length: 20
  optimizer: rmsprop
  learning_rate: 7e-4
  entropy_weight: 0.01
  normalize_returns: false
evaluation: null
cluster: {num_ps: 1, num_workers: 2, num_envs: 32}
