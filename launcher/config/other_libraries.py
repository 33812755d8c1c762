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
    "net_arch": "it is policy.hidden_sizes, one list for both the policy and the value",
    "activation_fn": "it is policy.activation, by name: tanh, relu or elu",
    "features_extractor_class": "it is policy.encoder, a Keras layer that replaces net_arch too",
    "features_extractor_kwargs": "it is policy.encoder_kwargs",
    "share_features_extractor": "set policy.share_encoder, which shares the hidden layers too",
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
    "policy_lr": "it is trainer.actor_learning_rate, for sac and td3",
    "anneal_lr opt_end_learn_rate opt_decay_steps": (
        "give trainer.learning_rate a schedule, such as {start: 3e-4, end: 0}"
    ),
    "n_steps num_steps": "a rollout's length in each environment is trainer.rollout_length",
    "model_beta": "it is trainer.entropy_weight",
    "ent_coef": (
        "it is trainer.entropy_weight. For sac, a number is trainer.initial_temperature, with "
        "trainer.temperature_learning_rate at 0 to keep it fixed, and auto is the default"
    ),
    "vf_coef": "it is trainer.value_weight, but halve a value from CleanRL, which halves the loss",
    "max_grad_norm": "it is trainer.max_gradient_norm",
    "normalize_advantage norm_adv": "it is trainer.normalize_advantages",
    "use_rms_prop optimizer_class": "set trainer.optimizer, which is adam by default",
    "opt_epsilon": "leave it out: BTGym's Adam always used 1e-5, as trainer.optimizer_epsilon does",
    "rms_prop_eps": (
        "set trainer.optimizer to rmsprop, and trainer.optimizer_epsilon to the square of this "
        "value, such as 1e-10 for 1e-5, since it is added inside the square root"
    ),
    "n_epochs update_epochs num_epochs": "it is trainer.epochs, for ppo",
    "num_minibatches": "it is trainer.minibatches, for ppo",
    "batch_size minibatch_size": (
        "ppo takes the number of minibatches in a worker's rollout, as trainer.minibatches"
    ),
    "clip_coef clip_epsilon": "it is trainer.clip_range, for ppo",
    "clip_range_vf": (
        "set trainer.value_clip_range, for ppo, which takes the larger of the clipped and the "
        "plain loss"
    ),
    "clip_vloss": "set trainer.value_clip_range to the value of clip_coef, for ppo",
    "target_kl": "it is trainer.max_kl, for ppo, but take 1.5 times a value from Stable-Baselines3",
    "buffer_size replay_memory_size": "it is trainer.replay_steps, in each worker",
    "learning_starts": "it is trainer.min_replay_steps, for dqn, sac and td3, in each worker",
    "train_freq train_frequency gradient_steps": (
        "set trainer.updates_per_step to gradient_steps / (train_freq * n_envs)"
    ),
    "tau": "it is trainer.target_share, for dqn, sac and td3",
    "target_update_interval target_network_frequency": (
        "for dqn, trainer.target_period counts updates, so multiply by trainer.updates_per_step. "
        "sac moves its targets in every update"
    ),
    "exploration_fraction exploration_initial_eps exploration_final_eps start_e end_e": (
        "give trainer.epsilon a schedule, such as {start: 1, end: 0.05, steps: 20_000}, whose "
        "steps are exploration_fraction times run.max_env_steps"
    ),
    "alpha": (
        "it is trainer.initial_temperature, for sac, with trainer.temperature_learning_rate at 0 "
        "to keep it fixed"
    ),
    "autotune": "sac tunes its temperature unless trainer.temperature_learning_rate is 0",
    "policy_delay policy_frequency": "it is trainer.actor_period, for td3",
    "target_policy_noise policy_noise": "it is trainer.target_noise, for td3",
    "target_noise_clip noise_clip": "it is trainer.target_noise_limit, for td3",
    "action_noise": "it is trainer.exploration_noise, for td3",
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
    "exp_name tb_log_name": "set run.log_dir, or run.tag to label a new directory",
    "verbose": "set run.log_level to a name, such as warning or debug",
    "save_freq": "it is run.save_steps, which counts the steps of all environments together",
    "save_model": "a run is always saved",
    "track wandb_project_name wandb_entity": (
        "add wandb to run.callbacks. It reads the variables WANDB_PROJECT and WANDB_ENTITY"
    ),
    "capture_video": "use `evaluate --video FILE`",
    "env_render_freq": "set run.picture_secs, which counts seconds",
    "eval_freq": (
        "it is evaluation.every_steps, which counts the steps of all environments together. Set "
        "evaluation.every_secs to 0 as well"
    ),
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
