"""Chooses an algorithm and its settings from a survey of the task, and never from its name."""

import math
from typing import Any

from a3c.spaces import is_image, is_unscaled, leaves
from envs.goals import has_goals
from launcher.loading.survey import Survey

Settings = dict[str, Any]  # by dotted key

_SLOW_STEP_SECS = 0.002  # beyond which replaying steps is cheaper than taking more
_OVERHEAD_SECS = 2e-5  # that we add to a step
_EVALUATION_SECS, _LONGEST_RUN_SECS = 0.6, 3600
_UNSCORED_STEPS = 2e6
_MOST_STEPS = {"sac": 2e6, "td3": 2e6, "dqn": 5e6}


def choose_algorithm(task: Survey, *, is_game: bool) -> tuple[str, str]:
    """Returns an algorithm's name, and the reason for it."""
    actions = task.actions
    is_bounded = all(leaf.is_bounded for leaf in actions.leaves)
    is_discrete = not actions.is_continuous.any()
    if is_game:
        return "ppo", "the other agents change as they learn, which would outdate replayed steps"
    if has_goals(task.observation_space) and (is_bounded or is_discrete):
        return "sac" if is_bounded else "dqn", "the task has goals, which replay can relabel"
    if _has_images(task):
        return "ppo", "the observation has an image"
    if is_bounded:
        return "sac", "the actions are continuous and bounded"
    if not is_discrete:
        return "ppo", "the actions are mixed or unbounded"
    if not task.has_signal:
        return "dqn", "random play finds no reward, so each rare success must be replayed"
    if task.step_secs > _SLOW_STEP_SECS:
        return "dqn", f"a step takes {1000 * task.step_secs:.0f} ms, so steps are worth replaying"
    return "ppo", "the actions are discrete and steps are cheap"


def choose_settings(task: Survey, algorithm: Any, *, is_scored: bool) -> Settings:
    """Returns how to train that algorithm, evaluate it and stop."""
    cost = task.step_secs + _OVERHEAD_SECS
    longest = task.time_limit or 10 * task.episode_steps
    typical = math.sqrt(longest * task.episode_steps)  # random episodes may be short or long
    most_steps = min(_MOST_STEPS.get(algorithm, 2e7), 2 * _LONGEST_RUN_SECS / cost)
    settings: Settings = {
        "trainer.algorithm": algorithm,
        "run.max_env_steps": _rounded(most_steps),
        "evaluation.every_secs": "auto",
        "evaluation.patience": "auto",
        "evaluation.episodes": _rounded(min(max(_EVALUATION_SECS / cost / typical, 20), 500)),
    }
    if not task.time_limit:  # or a greedy policy that is stuck would hold every evaluation up
        settings["evaluation.max_episode_steps"] = _rounded(min(max(10 * longest, 2000), 100_000))
    if not is_scored:
        settings = {"trainer.algorithm": algorithm}
        settings["run.max_env_steps"] = _rounded(min(most_steps, _UNSCORED_STEPS))
    if task.success_key:
        settings["env.info_metrics"] = [task.success_key]
    if rule := _RULES.get(algorithm):
        settings |= rule(task)
        if any(map(is_unscaled, leaves(task.observation_space))):
            settings["policy.normalize_observations"] = True
    return settings


def describe(settings: Settings) -> str:
    """Says in a few words what `choose_settings` has chosen."""
    parts = [f"discount {settings['trainer.discount']:g}"] if "trainer.discount" in settings else []
    if settings.get("policy.normalize_observations"):
        parts.append("normalised observations")
    if (steps := settings.get("trainer.noise_steps", 1)) > 1:
        parts.append(f"noise held for up to {steps} steps")
    if "evaluation.patience" in settings:
        parts.append("until the score stops improving")
    elif steps := settings.get("run.max_env_steps"):
        parts.append(f"for {steps:,} steps")
    return ", ".join(parts)


def _ppo(task: Survey) -> Settings:
    if _has_images(task):
        return {
            "trainer.rollout_length": 32,
            "trainer.epochs": 3,
            "trainer.learning_rate": 5e-4,
            "trainer.entropy_weight": 0.01,
        }
    horizon = min(max(task.time_limit or 0, 100), 1000)
    return {
        "trainer.discount": round(1 - 1 / horizon, 4),
        "trainer.gae_lambda": 0.98 if horizon > 500 else 0.95,
        "trainer.rollout_length": 128,
        "trainer.entropy_weight": 0 if task.actions.is_continuous.any() else 0.01,
    }


def _replay(task: Survey) -> Settings:
    """Returns what all algorithms that replay need: whole episodes of wide exploration first."""
    return {
        "cluster.num_envs": 4,
        "trainer.min_replay_steps": _rounded(min(max(8 * task.episode_steps, 1000), 10_000)),
        "trainer.noise_steps": int(min(max(task.episode_steps / 4, 1), 100)),
        "trainer.discount": 0.95 if has_goals(task.observation_space) else 0.99,
    }


def _sac(task: Survey) -> Settings:
    return _replay(task)


def _td3(task: Survey) -> Settings:
    return _replay(task) | {"trainer.normalize_returns": True}


def _dqn(task: Survey) -> Settings:
    is_slow = task.step_secs > _SLOW_STEP_SECS
    return _replay(task) | {
        "trainer.normalize_returns": True,
        "trainer.rollout_length": 8,
        "trainer.updates_per_step": 1 if is_slow else 0.25,
        "trainer.epsilon": {"start": 1, "end": 0.1, "steps": 20_000 if is_slow else 50_000},
    }


_RULES = {"ppo": _ppo, "sac": _sac, "td3": _td3, "dqn": _dqn}


def _has_images(task: Survey) -> bool:
    return any(map(is_image, leaves(task.observation_space)))


def _rounded(number: float) -> int:
    """Keeps one digit, so that the timing of a step seldom changes a setting."""
    return int(float(f"{number:.1g}"))
