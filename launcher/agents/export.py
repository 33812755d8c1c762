"""Exports a saved run, in the calling process."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import a3c
from a3c.errors import InputError, as_input_error
from a3c.storage.files import replacing
from a3c.storage.saved_run import SavedRun, WeightsChoice
from launcher.runs.remote import as_local

_ONNX_FILE = "model.onnx"


def export(
    run_dir: str | os.PathLike[str],
    out_dir: str | os.PathLike[str],
    *,
    format: Literal["saved_model", "onnx"] = "saved_model",
    weights: WeightsChoice | None = None,
    trust: bool = False,
) -> Path:
    """Writes the run's agent as a [model](export.md) that runs without a3c-lab.

    Args:
        run_dir: A run's directory, or the URL of its mirror.
        out_dir: A new or empty directory.
        format: "saved_model", or with the `onnx` extra, "onnx".
        weights: "best" or "latest"; see [the default](runs.md#which-weights-are-used).
        trust: Allows unpickling the classes that a notebook or script defined.

    Returns:
        The path to load: `out_dir` for a SavedModel, and the `model.onnx` in it for ONNX.
    """
    if format not in ("saved_model", "onnx"):
        raise InputError(f'format should be "saved_model" or "onnx", not {format!r}')
    if format == "onnx" and not find_spec("tf2onnx"):
        raise InputError("ONNX needs tf2onnx: install a3c-lab's `onnx` extra")
    run_dir = as_local(run_dir)
    SavedRun(run_dir).checkpoint(weights)
    target = Path(out_dir).expanduser().absolute()
    with as_input_error(f"cannot write to {target}", OSError):
        if target.exists() and (target.is_file() or any(target.iterdir())):
            raise InputError(f"{target} already exists. Export to a new or empty directory")
        policy = a3c.load_agent(run_dir, weights=weights, trust=trust).policy
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as draft:
            # Imported here, since they load TensorFlow and the checks above do not.
            if format == "onnx":
                from a3c.acting.onnx_export import write_onnx

                draft.mkdir()
                write_onnx(policy, draft / _ONNX_FILE)
            else:
                from a3c.acting.export import write_saved_model

                write_saved_model(policy, draft)
    return target / _ONNX_FILE if format == "onnx" else target
