# 16 environments in all, with the network and optimizer of Stable-Baselines3's A2C.
env: {id: ALE/Pong-v5, kwargs: {repeat_action_probability: 0}}
policy: {encoder: nature_cnn}
trainer: {rollout_length: 5, optimizer: rmsprop}
cluster: {num_ps: 1, num_workers: 2, num_envs: 8}
