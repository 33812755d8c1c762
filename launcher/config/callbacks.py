"""Defines the value of `run.callbacks`."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from a3c import plugins

TRACKERS = {
    "mlflow": "launcher.monitoring.mlflow_tracker:MlflowTracker",
    "wandb": "launcher.monitoring.wandb_tracker:WandbTracker",
}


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
