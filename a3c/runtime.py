"""Starts TensorFlow quietly, on one process's share of the machine."""

import contextlib
import gc
import importlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from a3c.errors import InputError, as_input_error

_WARNING_OR_ERROR = re.compile(r"^[WE]\d{4} [^]\n]*\] (.+)", re.MULTILINE)  # in Abseil's format

# TensorFlow and Keras import these if they are installed, for features that training never uses.
_OPTIONAL = ("boto3", "botocore", "IPython", "jax", "matplotlib", "scipy.io", "scipy.signal")
_withheld: set[str] = set()


def spare_optional_imports() -> None:
    """Makes TensorFlow's import a third shorter, in a process that is not the user's own.

    Keras then cannot plot or read audio files, and TFLite cannot convert from JAX.
    """
    _withheld.update(_OPTIONAL)


def import_tensorflow() -> None:
    """Imports TensorFlow without its banners. Call it before importing a module that needs it."""
    if "tensorflow" in sys.modules:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Off by default on processors without AVX-512, where it still speeds up convolutions.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    absent = dict.fromkeys(_withheld - sys.modules.keys())  # None makes an import fail
    sys.modules.update(absent)  # type: ignore[arg-type]
    try:
        with _native_stderr_discarded(), _collector_paused():
            importlib.import_module("tensorflow")
    finally:
        for name in absent:
            del sys.modules[name]


def start_tensorflow(*, threads: int, gpu: int | None = None) -> None:
    """Sizes the thread pools and picks the device, unless TensorFlow is already running."""
    if gpu is not None:  # its warnings say why it finds no GPU
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")
    import_tensorflow()
    import tensorflow as tf

    device = None if gpu is None else _find_gpu(gpu)
    # A notebook's second run finds the runtime started, and keeps the settings of its first.
    with contextlib.suppress(RuntimeError), _native_stderr_discarded():
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        tf.config.set_visible_devices([device] if device else [], "GPU")
        if device:
            tf.config.experimental.set_memory_growth(device, True)


def _find_gpu(index: int) -> Any:
    """Returns a physical GPU, or raises `InputError` with what TensorFlow logged in its search."""
    import tensorflow as tf

    with tempfile.TemporaryFile("w+", errors="replace") as logged:
        with redirected(2, to=logged.fileno()):
            gpus = tf.config.list_physical_devices("GPU")
        logged.seek(0)
        reasons = _WARNING_OR_ERROR.findall(logged.read())
    if index < len(gpus):
        return gpus[index]
    lines = [f"cluster.gpus names GPU {index}, but TensorFlow sees {len(gpus)} GPUs"]
    lines += [f"TensorFlow says: {reason}" for reason in reasons]
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        lines.append(f"CUDA_VISIBLE_DEVICES is {visible!r}")
    if not gpus:
        lines.append('A GPU needs NVIDIA\'s driver, and pip install "tensorflow[and-cuda]"')
    if not (gpus or reasons):
        lines.append("With TF_CPP_MIN_LOG_LEVEL=1, a new process gives TensorFlow's own reason")
    raise InputError("\n".join(lines))


def has_bfloat16() -> bool:
    """Returns whether the processor has bfloat16. Emulating it is much slower than float32."""
    cpu = Path("/proc/cpuinfo")
    return cpu.exists() and "avx512_bf16" in cpu.read_text()


@contextlib.contextmanager
def private_folder(path: Path) -> Iterator[Path]:
    """Makes a new folder that only this user can enter, and removes it at exit."""
    with as_input_error(f"cannot make a new folder for the run's sockets, {path}", OSError):
        path.mkdir(mode=0o700)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


@contextlib.contextmanager
def redirected(descriptor: int, *, to: int) -> Iterator[None]:
    """Redirects standard output (1) or standard error (2), also for code that is not Python."""
    (sys.stdout if descriptor == 1 else sys.stderr).flush()
    original = os.dup(descriptor)
    os.dup2(to, descriptor)
    try:
        yield
    finally:
        os.dup2(original, descriptor)
        os.close(original)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses the garbage collector, since an import makes many objects and no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _native_stderr_discarded() -> Iterator[None]:
    """Hides the banners that TensorFlow writes before it reads its log level."""
    with Path(os.devnull).open("w") as sink, redirected(2, to=sink.fileno()):
        yield
