"""Records a run in Weights & Biases."""

import os
from typing import Any

import wandb

from launcher.monitoring.tracking import numbers_in

_UPLOAD_SECS = 25.0  # without a limit, an outage would keep the process from exiting


class WandbTracker:
    """Logs to a run of its own, which leaves any `wandb.run` of the user's alone."""

    def __init__(self, run_id: str, name: str, config: dict[str, Any]) -> None:
        # Its defaults would also send the command line and the screen, where secrets may be.
        settings = wandb.Settings(
            quiet=True,
            console="off",
            x_disable_meta=True,
            save_code=False,
            finish_timeout=_UPLOAD_SECS,
        )
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT") or "a3c-lab",
            id=run_id,
            name=name,
            config=config,
            resume="allow",
            reinit="create_new",
            settings=settings,
        )
        # Its own step may never go back, as `env_steps` does after a crash.
        self._run.define_metric("*", step_metric="env_steps")

    def log(self, row: dict[str, Any]) -> None:
        self._run.log(numbers_in(row))

    def close(self, status: str) -> None:
        self._run.finish(exit_code=int(status != "finished"))
