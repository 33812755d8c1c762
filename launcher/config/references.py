"""Checks the settings that name a user's code: `env.id`, `env.wrappers` and `run.callbacks`."""

import copy
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from a3c import plugins

TRACKERS = {
    "mlflow": "launcher.monitoring.mlflow_tracker:MlflowTracker",
    "wandb": "launcher.monitoring.wandb_tracker:WandbTracker",
}


class Copies:
    """Makes copies of an environment that a user has already built."""

    def __init__(self, env: Any) -> None:
        self._env = env
        kind = type(getattr(env, "unwrapped", env)).__name__
        self.__name__ = getattr(getattr(env, "spec", None), "id", kind)

    def __call__(self) -> Any:
        return copy.deepcopy(self._env)

    def __repr__(self) -> str:
        return f"copies of {self.__name__}"


def check_env_id(value: Any) -> Any:
    if hasattr(value, "step") and not callable(value):
        return Copies(value)
    if callable(value):
        return plugins.reference_to(value) or value
    if not isinstance(value, str) or not value.strip():
        raise ValueError("should be a Gymnasium id, module:Name, a class or an environment")
    return value.strip()


def split_wrapper(entry: Any) -> tuple[Any, dict[str, Any]]:
    """Returns an entry's class, function or "module:Name", and its arguments."""
    match entry:
        case Mapping() if len(entry) == 1:
            ((wrapper, arguments),) = entry.items()
        case (wrapper, arguments) if isinstance(entry, tuple):
            pass
        case _:
            wrapper, arguments = entry, None
    is_named = callable(wrapper) or (isinstance(wrapper, str) and plugins.is_reference(wrapper))
    arguments = {} if arguments is None else arguments
    if not (is_named and isinstance(arguments, Mapping)):
        raise ValueError("should be module:Name, or {module:Name: {argument: value}}")
    return wrapper, dict(arguments)


def check_wrapper(entry: Any) -> Any:
    """Returns an entry in the one form that a run stores, so that equal entries compare equal."""
    wrapper, arguments = split_wrapper(entry)
    if callable(wrapper):
        wrapper = plugins.reference_to(wrapper) or wrapper
    if not arguments:
        return wrapper
    # A stored mapping can have only plain keys, which a class from a notebook is not.
    return {wrapper: arguments} if isinstance(wrapper, str) else (wrapper, arguments)


def _check_callback(value: Any) -> str:
    name = plugins.reference_to(value) if callable(value) else value
    if isinstance(name, str) and (name in TRACKERS or plugins.is_reference(name)):
        return name
    if callable(value):
        raise ValueError("should be in a module that can be imported, or in Launcher's `callbacks`")
    raise ValueError(f"should be {', '.join(TRACKERS)} or package.module:function")


Callbacks = Annotated[
    list[Annotated[Any, AfterValidator(_check_callback)]],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value or []),
]
