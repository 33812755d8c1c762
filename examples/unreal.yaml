# A3C with UNREAL's three auxiliary tasks, on first-person pixels, after `pip install minigrid`:
#   a3c-lab --config examples/unreal.yaml
env:
  id: MiniGrid-DoorKey-5x5-v0
  wrappers:
    - minigrid.wrappers:RGBImgPartialObsWrapper: {tile_size: 4}
    - minigrid.wrappers:ImgObsWrapper
trainer:
  algorithm: a3c
  rollout_length: 10
  learning_rate: 1e-3
  pixel_control_weight: 0.005
  pixel_control_cells: 7
  reward_prediction_weight: 1
  value_replay_weight: 1
evaluation: null
run:
  log_dir: runs/unreal
  max_env_steps: 200_000
