# A pendulum whose gravity grows to the real one:  a3c-lab --config examples/curriculum.yaml
env:
  id: Pendulum-v1
  attributes:
    g: {start: 3, end: 10, steps: 8000} # evaluations always have 10
trainer:
  algorithm: sac
run:
  log_dir: runs/curriculum
  max_env_steps: 20_000
