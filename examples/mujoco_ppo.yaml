# PPO on MuJoCo, which needs the mujoco extra:  a3c-lab --config examples/mujoco_ppo.yaml
env:
  id: Walker2d-v5 # or HalfCheetah-v5
policy:
  normalize_observations: true
  initial_std: 0.5
trainer:
  algorithm: ppo
  rollout_length: 128
  epochs: 10
  minibatches: 4
  learning_rate: {start: 1e-3, end: 0}
cluster:
  num_envs: 8
run:
  log_dir: runs/mujoco_ppo
  max_env_steps: 1_000_000
  picture_secs: null # which would need OpenGL
