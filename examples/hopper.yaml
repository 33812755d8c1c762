# PPO on Hopper, which needs the mujoco extra:  a3c-lab --config examples/hopper.yaml
env:
  id: Hopper-v5
policy:
  normalize_observations: true
trainer:
  algorithm: ppo
  # At 0.99 the agent often settles for one dive forward, and at 0.995 for standing still.
  discount: 0.993
  entropy_weight: 0.003
  rollout_length: 128
  epochs: 10
  minibatches: 4
  learning_rate: {start: 1e-3, end: 0}
cluster:
  num_envs: 8
run:
  log_dir: runs/hopper
  max_env_steps: 1_000_000
  picture_secs: null # which would need OpenGL
