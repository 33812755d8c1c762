"""Builds and seeds the environments of a config's `env` section, with errors in its terms."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import SyncVectorEnv, VectorEnv

from a3c import plugins
from a3c.acting.info_metrics import RecordInfoMetrics
from a3c.errors import InputError, as_input_error, describe
from a3c.spaces import check_spaces, to_data
from envs.lookup import UnknownEnvironment, find_spec
from envs.vector import attributes
from envs.vector.factory import can_limit_steps, make_vector_env
from envs.vector.normalizers import find_normalizers
from envs.vector.wrappers import Wrapper, WrapperError
from launcher.config.references import split_wrapper
from launcher.config.schema import Config, EnvSettings, EvaluationSettings

_MAX_EVALUATION_ENVS = 32
_SEED_RANGE = 2**29  # ALE takes 32-bit seeds
TEST_SEED = 3 * _SEED_RANGE  # beyond all others, and the same for every run


def find(settings: EnvSettings) -> EnvSpec:
    _find_wrappers(settings)  # first in every process, since importing one may register the id
    try:
        return find_spec(settings.id)
    except UnknownEnvironment as error:
        raise InputError(f"env.id: {error}") from None
    except Exception as error:
        raise InputError(f"env.id: cannot import {settings.name}: {_reason(error)}") from error


def _find_wrappers(settings: EnvSettings) -> list[Wrapper]:
    wrappers = []
    for named, arguments in map(split_wrapper, settings.wrappers):
        with as_input_error("env.wrappers", InputError):
            creator = plugins.resolve(named) if isinstance(named, str) else named
        if not callable(creator):
            raise InputError(f"env.wrappers: {named} is neither a class nor a function")
        wrappers.append(Wrapper(creator, arguments))
    return wrappers


def build(settings: EnvSettings, num_envs: int, **options: Any) -> VectorEnv:
    """Builds a batch. `options` are those of `make_vector_env`."""
    spec = find(settings)
    options |= {
        "vectorization": settings.vectorization,
        "wrappers": _find_wrappers(settings),
        "skipped": settings.skipped_wrappers or (),
        "cooperative": settings.agents == "cooperative",
        "observes_state": settings.observes_state,
    }
    try:
        batch = make_vector_env(spec, settings.kwargs, num_envs, **options)
    except WrapperError as error:
        reason = _reason(error.__cause__ or error)
        raise InputError(f"env.wrappers: cannot apply {error}: {reason}") from error
    except Exception as error:
        raise InputError(f"env: cannot build {settings.name}: {_reason(error)}") from error
    return RecordInfoMetrics(batch, settings.info_metrics) if settings.info_metrics else batch


def _reason(error: BaseException) -> str:
    return describe(error, with_origin=True)


def build_for_evaluation(settings: EnvSettings, episodes: int, **options: Any) -> VectorEnv:
    is_limited = options.get("step_limit") not in (None, EvaluationSettings().max_episode_steps)
    if is_limited and not can_limit_steps(
        find(settings), settings.vectorization, settings.wrappers
    ):
        message = (
            f"max_episode_steps has no effect: {settings.name} is a batch that does not take it"
        )
        warnings.warn(message, stacklevel=1)
    return build(settings, min(episodes, _MAX_EVALUATION_ENVS), **options)


def check_same_spaces(name: str, now: tuple[Space, Space], trained: tuple[Space, Space]) -> None:
    for has, had in zip(now, trained, strict=True):
        if to_data(has) != to_data(had):
            raise InputError(f"{name} now has {has}, but was trained with {had}")


def kept_normalizers(settings: EnvSettings) -> list[str]:
    """Names the wrappers that learn statistics of the observations, if none is to be skipped."""
    if settings.skipped_wrappers != []:
        return []
    with probe(settings) as batch:
        return find_normalizers(batch)


def read_attribute(settings: EnvSettings, name: str) -> Any:
    """Returns an attribute of a new environment, and refuses a name that it lacks."""
    with probe(settings) as batch, as_input_error(f"env.attributes.{name}", AttributeError):
        return attributes.read_attribute(batch, name)


def build_one(settings: EnvSettings) -> gymnasium.Env:
    """Builds a single environment, with all of its wrappers."""
    return first_of(build_sync(settings))


def build_sync(settings: EnvSettings) -> VectorEnv:
    return build(settings.model_copy(update={"vectorization": "sync"}), 1)


@contextlib.contextmanager
def probe(settings: EnvSettings) -> Iterator[VectorEnv]:
    """Builds a batch of one in this process, so that it can be inspected before a run starts."""
    if settings.vectorization == "subprocess":
        settings = settings.model_copy(update={"vectorization": "sync"})
    # The workers will give the same warnings again, into the log.
    with contextlib.ExitStack() as stack, warnings.catch_warnings(action="ignore"):
        yield stack.enter_context(contextlib.closing(build(settings, 1)))


def probe_spaces(settings: EnvSettings) -> tuple[Space, Space]:
    """Returns the environment's spaces, and refuses those that cannot be trained on."""
    with probe(settings) as batch:
        return usable_spaces(settings.name, batch)


def usable_spaces(name: str, batch: VectorEnv) -> tuple[Space, Space]:
    """Returns a batch's spaces, and refuses those that no policy can have."""
    spaces = spaces_of(batch)
    try:
        check_spaces(*spaces)
    except InputError as error:
        raise InputError(f"{name} has an {error}") from None
    return spaces


def spaces_of(batch: VectorEnv) -> tuple[Space, Space]:
    return batch.single_observation_space, batch.single_action_space


def first_of(batch: VectorEnv) -> Any:
    """Returns the first environment of a batch, or the bare batch if it is natively one."""
    return (
        batch.unwrapped.envs[0] if isinstance(batch.unwrapped, SyncVectorEnv) else batch.unwrapped
    )


def training_seed(seed: int, start_step: int, first_env: int, attempt: int = 0) -> int:
    """Returns an environment's seed. They are consecutive, and change on resuming or restarting."""
    return _draw([seed, start_step, attempt]) + first_env


def evaluation_seed(seed: int) -> int:
    """Returns a seed from a range that training never uses."""
    return 2 * _SEED_RANGE + _draw([seed])


def evaluator_seed(config: Config) -> int:
    """Returns a seed unlike `evaluate`'s, which must not play episodes that chose the weights."""
    return 2 * _SEED_RANGE + _draw([config.run.seed or 0, 1])


def _draw(entropy: list[int]) -> int:
    return int(np.random.default_rng(entropy).integers(_SEED_RANGE))
