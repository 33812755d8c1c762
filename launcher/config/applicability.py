"""Lists the settings that take effect only under a condition, so that none is ignored in silence.

A test requires each key of the schema to be here, or in its own list of those that always apply.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from gymnasium import Space

from a3c.algorithms.sac import SACSettings
from a3c.config.encoders import choose_encoders, encoder_kinds
from a3c.runtime import has_bfloat16
from a3c.spaces import is_unscaled, leaves
from launcher.config.schema import Config

SEARCH_VALIDATION_EPISODES = 200  # the planning domain's default, in place of the schema's
_WITH_ENCODERS = ("actor_critic", "soft_actor_critic")
_TASKS = {"planning": "a planning problem, such as TSP-v0", "two_player": "a game of two"}


@dataclass(frozen=True)
class TaskFacts:
    """Holds what is known of the environment. A condition on what is not known is taken to hold."""

    domain: str | None = None
    observation_space: Space | None = None


@dataclass(frozen=True)
class Condition:
    """Says that some keys of a section take effect only if `holds`, which `words` describe."""

    section: str
    names: str
    words: str
    holds: Callable[[Any, TaskFacts], object]
    is_required: bool = False  # a changed key is then an error, and otherwise gets a warning

    @property
    def keys(self) -> list[str]:
        return [f"{self.section}.{name}".lstrip(".") for name in self.names.split()]


def _is_search(config: Config) -> bool:
    return config.trainer.SEARCHES


def _starts_temperature(config: Config, _: TaskFacts) -> bool:
    is_learned = isinstance(config.trainer, SACSettings) and config.trainer.learns_temperature
    return not (is_learned and config.run.initial_ckpt_dir) or config.run.initial_ckpt_partial


def _has_encoder(config: Config, task: TaskFacts, *kinds: str) -> bool:
    policy = config.policy
    if policy.network not in _WITH_ENCODERS or task.observation_space is None:
        return True  # a user's network may read any of the settings
    chosen = choose_encoders(task.observation_space, policy.encoder)
    return not encoder_kinds(chosen).isdisjoint(kinds)


def _has_activation(config: Config, task: TaskFacts) -> bool:
    dense = ["dense"] if config.policy.hidden_sizes else []
    return _has_encoder(config, task, "sequence", "nested", *dense)


def _has_unscaled_numbers(_: Config, task: TaskFacts) -> bool:
    space = task.observation_space
    return space is None or any(map(is_unscaled, leaves(space)))


def _shows_tag(config: Config, _: TaskFacts) -> bool:
    """Returns whether the tag is in the directory's name, as in a run's own stored config."""
    run = config.run
    return run.log_dir is None or f"-{run.tag}" in str(run.log_dir)


def _generates_validation(config: Any, _: TaskFacts) -> bool:
    is_default = _is_search(config) and config.evaluation.episodes == SEARCH_VALIDATION_EPISODES
    return is_default or not config.evaluation.files


def _required(
    section: str, names: str, words: str, holds: Callable[[Any, TaskFacts], object]
) -> Condition:
    return Condition(section, names, words, holds, is_required=True)


CONDITIONS: list[Condition] = [
    _required(
        "env",
        "wrappers info_metrics",
        "env.id is other than a planning problem",
        lambda _, task: task.domain != "planning",
    ),
    _required(
        "env",
        "agents",
        f"env.id is {_TASKS['two_player']}",
        lambda _, task: task.domain in (None, "two_player"),
    ),
    _required(
        "policy",
        "encoder encoder_kwargs hidden_sizes activation center_images normalize_layers bfloat16 "
        "normalize_observations core core_size share_encoder",
        "the network is actor_critic",
        lambda c, _: c.policy.network not in ("attention", "trading"),
    ),
    Condition(
        "policy",
        "core_size",
        "policy.core is lstm or gru",
        lambda c, _: c.policy.core != "none" or c.policy.network not in _WITH_ENCODERS,
    ),
    Condition(
        "policy",
        "encoder_kwargs",
        "policy.encoder is a class of your own",
        lambda c, task: _has_encoder(c, task, "own"),
    ),
    Condition("policy", "bfloat16", "the processor has avx512_bf16", lambda *_: has_bfloat16()),
    Condition(
        "policy",
        "center_images normalize_layers bfloat16",
        "a built-in image encoder is used",
        lambda c, task: _has_encoder(c, task, "image"),
    ),
    Condition(
        "policy",
        "hidden_sizes",
        "a dense or sequence encoder is used. Other encoders have their own sizes",
        lambda c, task: _has_encoder(c, task, "dense", "sequence", "nested"),
    ),
    Condition(
        "policy", "activation", "a dense or sequence encoder with layers is used", _has_activation
    ),
    Condition(
        "policy",
        "normalize_observations",
        "the observation has a Box that is neither an image nor bytes",
        _has_unscaled_numbers,
    ),
    _required("trainer", "sync_timeout", "sync is true", lambda c, _: c.trainer.sync),
    Condition(
        "trainer",
        "sync_timeout",
        "there are several workers",
        lambda c, _: c.cluster.num_workers > 1,
    ),
    _required(
        "trainer",
        "pixel_control_cells pixel_control_discount",
        "pixel_control_weight is above 0",
        lambda c, _: getattr(c.trainer, "pixel_control_weight", True),
    ),
    _required(
        "trainer",
        "replay_steps save_replay",
        "one of UNREAL's tasks has a weight",
        lambda c, _: getattr(c.trainer, "uses_replay", True),
    ),
    _required(
        "trainer",
        "rollout_length discount gae_lambda entropy_weight normalize_advantages normalize_returns",
        "the algorithm is other than gaz",
        lambda c, _: not _is_search(c),
    ),
    _required(
        "trainer",
        "importance_exponent",
        "priority_exponent is above 0",
        lambda c, _: getattr(c.trainer, "priority_exponent", True),
    ),
    Condition(
        "trainer",
        "initial_temperature",
        "no warm start brings a learned temperature",
        _starts_temperature,
    ),
    _required(
        "trainer",
        "target_entropy",
        "temperature_learning_rate is above 0",
        lambda c, _: not isinstance(c.trainer, SACSettings) or c.trainer.learns_temperature,
    ),
    _required(
        "trainer",
        "opponent_in_tree self_share",
        "method is ptp",
        lambda c, _: not _is_search(c) or c.trainer.method == "ptp",
    ),
    _required(
        "trainer",
        "bootstrap_moves",
        "method is nstep",
        lambda c, _: not _is_search(c) or c.trainer.method == "nstep",
    ),
    _required(
        "trainer",
        "first_champion arena_games arena_instances",
        "method is ptp or greedy_scalar",
        lambda c, _: not _is_search(c) or c.trainer.has_rival,
    ),
    Condition(
        "cluster",
        "num_workers num_ps",
        "cluster.spec is unset. The spec lists the tasks",
        lambda c, _: not c.cluster.spec,
    ),
    Condition(
        "cluster",
        "num_workers",
        "cluster.num_ps is above 0. Local mode has one worker",
        lambda c, _: c.cluster.num_ps,
    ),
    Condition(
        "cluster",
        "max_restarts silence_secs",
        "cluster.num_ps is above 0, or there are actors",
        lambda c, _: c.cluster.num_ps or c.actors,
    ),
    Condition(
        "cluster",
        "hub_port host_secs",
        "cluster.spec, cluster.trusted_interface or TF_CONFIG is set",
        lambda c, _: c.cluster.spec or c.cluster.trusted_interface or "TF_CONFIG" in os.environ,
    ),
    Condition("run", "tag", "run.log_dir is unset. It is part of the default name", _shows_tag),
    _required("run", "max_games", "trainer.algorithm is gaz", lambda c, _: _is_search(c)),
    Condition(
        "run",
        "picture_secs",
        "the chief has environments. With actors, it has none",
        lambda c, _: not (c.actors and c.run.picture_secs),
    ),
    Condition(
        "run",
        "initial_ckpt_partial",
        "run.initial_ckpt_dir is set",
        lambda c, _: c.run.initial_ckpt_dir,
    ),
    _required(
        "evaluation", "min_improvement", "patience is set", lambda c, _: c.evaluation.patience
    ),
    _required(
        "evaluation",
        "greedy max_episode_steps",
        "the algorithm is other than gaz",
        lambda c, _: not _is_search(c),
    ),
    Condition(
        "evaluation",
        "greedy max_episode_steps",
        "evaluation.files is empty",
        lambda c, _: not c.evaluation.files,
    ),
    Condition("evaluation", "episodes", "evaluation.files is empty", _generates_validation),
    _required(
        "evaluation",
        "files simulations",
        f"env.id is {_TASKS['planning']}",
        lambda _, task: task.domain in (None, "planning"),
    ),
    _required(
        "",
        "test",
        f"env.id is {_TASKS['planning']}",
        lambda _, task: task.domain in (None, "planning"),
    ),
    Condition("test", "episodes", "test.files is empty", lambda c, _: not c.test.files),
    _required("actors", "keys", "transport is zeromq", lambda c, _: c.actors.transport == "zeromq"),
    _required(
        "actors",
        "updates_per_rollout sampling",
        "the algorithm has no replay buffer of its own, as dqn, sac and gaz do",
        lambda c, _: not c.trainer.REPLAYS,
    ),
    _required(
        "",
        "self_play",
        f"env.id is {_TASKS['two_player']}",
        lambda _, task: task.domain in (None, "two_player"),
    ),
    _required(
        "", "self_play", "the agents are competitive", lambda c, _: c.env.agents != "cooperative"
    ),
    Condition(
        "self_play",
        "snapshot_updates keep",
        "self_play.past_share is above 0",
        lambda c, _: c.self_play.past_share,
    ),
    _required("walk_forward", "folds", "test is unset", lambda c, _: not c.walk_forward.test),
    Condition(
        "walk_forward",
        "validation",
        "the config has an `evaluation` section, or walk_forward.sweep is true",
        lambda c, _: c.evaluation or c.walk_forward.sweep,
    ),
    _required("walk_forward", "sweep", "the config has a `sweep` section", lambda c, _: c.sweep),
]


def ignored_settings(config: Config, task: TaskFacts | None = None) -> dict[str, str]:
    """Returns the dotted keys that have no effect in this config, each with the reason."""
    return {
        key: f"it applies only if {unmet.words}"
        for key, unmet in _unmet(config, task or TaskFacts())
    }


def refusals(config: Config, task: TaskFacts) -> list[str]:
    """Returns an error for each changed setting whose required condition does not hold."""
    if config.trainer.DOMAIN and task.domain not in (None, config.trainer.DOMAIN):
        task_name = _TASKS.get(config.trainer.DOMAIN, f"of the domain {config.trainer.DOMAIN}")
        return [f"{config.trainer.algorithm} needs env.id to be {task_name}"]
    return [
        f"{key} would be ignored, unless {unmet.words}"
        for key, unmet in _unmet(config, task)
        if unmet.is_required and config.is_changed(key)
    ]


def ignored_changes(config: Config, task: TaskFacts) -> list[str]:
    """Returns a warning for each setting that was changed from its default to no effect."""
    ignored = ignored_settings(config, task).items()
    return [f"{key} has no effect: {reason}" for key, reason in ignored if config.is_changed(key)]


def _unmet(config: Config, task: TaskFacts) -> Iterator[tuple[str, Condition]]:
    for condition in CONDITIONS:
        section = getattr(config, condition.section) if condition.section else config
        if section and not condition.holds(config, task):
            for name, key in zip(condition.names.split(), condition.keys, strict=True):
                if name in type(section).model_fields:
                    yield key, condition
