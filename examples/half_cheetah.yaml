# SAC on MuJoCo, which needs the mujoco extra:  a3c-lab --config examples/half_cheetah.yaml
env:
  id: HalfCheetah-v5
policy:
  hidden_sizes: [256, 256]
trainer:
  algorithm: sac
  discount: 0.98
  batch_size: 128
  min_replay_steps: 5000
  initial_temperature: 0.2
cluster:
  num_ps: 0 # one process, since two asynchronous workers learned a slower gait
  num_envs: 4
run:
  log_dir: runs/half_cheetah
  max_env_steps: 100_000
  picture_secs: null # which would need OpenGL
