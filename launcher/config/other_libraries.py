"""Says what stands here for the settings of Stable-Baselines3, the RL Zoo, CleanRL and BTGym."""

# Each entry has their names, and the end of a sentence that begins "here, ".
_COUNTERPARTS = {
    "env_id gym_id": "it is env.id",
    "env_kwargs": "it is env.kwargs",
    "env_config": "the section is `env`, with the keys id and kwargs",
    "env_wrapper wrapper_class": "it is env.wrappers",
    "frame_stack": "add gymnasium.wrappers:FrameStackObservation to env.wrappers",
    "policy_kwargs policy_config": "the network's settings are in the `policy` section",
    "policy_type": "the network is chosen from the observation space, or by policy.encoder",
    "net_arch": "it is policy.hidden_sizes",
    "activation_fn": "it is policy.activation",
    "features_extractor_class": "it is policy.encoder",
    "features_extractor_kwargs": "it is policy.encoder_kwargs",
    "share_features_extractor": "it is policy.share_encoder",
    "log_std_init": "set policy.initial_std, which is the deviation and not its logarithm",
    "lstm_hidden_size lstm_layers": "set policy.core to lstm, and policy.core_size",
    "normalize": "set policy.normalize_observations and trainer.normalize_returns",
    "norm_obs": "it is policy.normalize_observations",
    "norm_reward": "it is trainer.normalize_returns",
    "use_sde sde_sample_freq": "there is no state-dependent exploration",
    "ortho_init": "the weights always start orthogonal",
    "trainer_config": "the section is `trainer`",
    "algo": "it is trainer.algorithm",
    "gamma model_gamma": "it is trainer.discount",
    "model_gae_lambda": "it is trainer.gae_lambda",
    "lr q_lr opt_learn_rate": "it is trainer.learning_rate",
    "policy_lr": "it is trainer.actor_learning_rate, for sac",
    "anneal_lr opt_end_learn_rate opt_decay_steps": (
        "give trainer.learning_rate a schedule, such as {start: 3e-4, end: 0}"
    ),
    "n_steps num_steps": "a rollout's length is trainer.rollout_length",
    "ent_coef model_beta": "it is trainer.entropy_weight, or for sac, trainer.initial_temperature",
    "vf_coef": "it is trainer.value_weight",
    "max_grad_norm": "it is trainer.max_gradient_norm",
    "normalize_advantage norm_adv": "it is trainer.normalize_advantages",
    "use_rms_prop optimizer_class": "set trainer.optimizer",
    "rms_prop_eps opt_epsilon": "it is trainer.optimizer_epsilon",
    "n_epochs update_epochs num_epochs": "it is trainer.epochs, for ppo",
    "num_minibatches": "it is trainer.minibatches, for ppo",
    "batch_size minibatch_size": "ppo takes the number of minibatches, as trainer.minibatches",
    "clip_coef clip_epsilon": "it is trainer.clip_range, for ppo",
    "clip_range_vf clip_vloss": "set trainer.value_clip_range, for ppo",
    "target_kl": "it is trainer.max_kl, for ppo",
    "buffer_size replay_memory_size": "it is trainer.replay_steps",
    "learning_starts": "it is trainer.min_replay_steps, for dqn and sac",
    "train_freq train_frequency gradient_steps": "set trainer.updates_per_step, for dqn and sac",
    "tau": "it is trainer.target_share, for dqn and sac",
    "target_update_interval target_network_frequency": (
        "set trainer.target_period, which counts updates, for dqn"
    ),
    "exploration_fraction exploration_initial_eps exploration_final_eps start_e end_e": (
        "give trainer.epsilon a schedule, such as {start: 1, end: 0.05, steps: 20_000}"
    ),
    "alpha": "it is trainer.initial_temperature, for sac",
    "autotune": "sac tunes its temperature unless trainer.temperature_learning_rate is 0",
    "use_pixel_control pc_lambda": "set trainer.pixel_control_weight",
    "use_reward_prediction rp_lambda": "set trainer.reward_prediction_weight",
    "use_value_replay vr_lambda": "set trainer.value_replay_weight",
    "cluster_config": "the section is `cluster`",
    "n_envs": "it is cluster.num_envs, which counts those of each worker",
    "cluster_spec host port": "addresses go in cluster.spec",
    "device cuda": "training uses the CPU, unless cluster.gpus lists GPUs",
    "total_timesteps n_timesteps": "it is run.max_env_steps",
    "root_random_seed": "it is run.seed",
    "tensorboard_log": "TensorBoard's files go in run.log_dir",
    "purge_previous": "a run in run.log_dir resumes, so name a new one to start again",
    "exp_name tb_log_name": "it is run.tag",
    "verbose": "it is run.log_level",
    "save_freq": "it is run.save_steps",
    "save_model": "a run is always saved",
    "track wandb_project_name wandb_entity": "add wandb to run.callbacks",
    "capture_video": "use `evaluate --video FILE`",
    "env_render_freq": "set run.picture_secs",
    "eval_freq": "it is evaluation.every_steps",
    "n_eval_episodes eval_episodes": "it is evaluation.episodes",
    "reward_threshold": "it is evaluation.target",
    "deterministic": "it is evaluation.greedy",
    "episode_train_test_cycle": "add an `evaluation` section",
}
_BY_NAME = {name: text for names, text in _COUNTERPARTS.items() for name in names.split()}


def counterpart(name: str) -> str | None:
    """Returns what to write in place of another library's setting, if this is one."""
    text = _BY_NAME.get(name.lower().replace("-", "_"))
    return text and f"here, {text}"
