# 64 environments in all, with the network and optimizer of Stable-Baselines3's A2C.
env: {id: CartPole-v1}
policy: {hidden_sizes: [64, 64], share_encoder: false}
trainer: {rollout_length: 20, optimizer: rmsprop}
cluster: {num_ps: 1, num_workers: 2, num_envs: 32}
