# SAC on MuJoCo, which needs the mujoco extra:  a3c-lab --config examples/half_cheetah.yaml
env:
  id: HalfCheetah-v5
trainer:
  algorithm: sac
  rollout_length: 4
cluster:
  num_envs: 2
run:
  log_dir: runs/half_cheetah
  max_env_steps: 100_000
  picture_secs: null # which would need OpenGL
