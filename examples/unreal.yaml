# A3C with UNREAL's three auxiliary tasks:  a3c-lab --config examples/unreal.yaml
env:
  id: ALE/Breakout-v5
  kwargs: {img_height: 42, img_width: 42, episodic_life: true}
trainer:
  algorithm: a3c
  pixel_control_weight: 0.05
  reward_prediction_weight: 1
  value_replay_weight: 0.25
  replay_steps: 2000
run:
  log_dir: runs/unreal
  max_env_steps: 2_000_000
