"""Exports a saved run, in the calling process."""

import os
from pathlib import Path

import a3c
from a3c.errors import InputError, as_input_error
from a3c.storage.files import replacing
from a3c.storage.saved_run import SavedRun, WeightsChoice
from launcher.runs.remote import as_local


def export(
    run_dir: str | os.PathLike[str],
    out_dir: str | os.PathLike[str],
    *,
    weights: WeightsChoice | None = None,
    trust: bool = False,
) -> Path:
    """Writes the run's agent to a new directory as a SavedModel, and returns its path."""
    run_dir = as_local(run_dir)
    SavedRun(run_dir).checkpoint(weights)
    target = Path(out_dir).expanduser().absolute()
    with as_input_error(f"cannot write to {target}", OSError):
        if target.exists() and (target.is_file() or any(target.iterdir())):
            raise InputError(f"{target} already exists. Export to a new or empty directory")
        policy = a3c.load_agent(run_dir, weights=weights, trust=trust).policy
        from a3c.acting.export import write_saved_model  # needs TensorFlow, which the checks do not

        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as draft:
            write_saved_model(policy, draft)
    return target
