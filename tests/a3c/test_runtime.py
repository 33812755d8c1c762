import os
import subprocess
import sys
import tomllib

import pytest
import tensorflow as tf
from packaging.requirements import Requirement

from tests.commands import ENVIRONMENT
from tests.runs import ROOT


@pytest.mark.slow
@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this TensorFlow has no CUDA")
def test_a_missing_gpu_comes_with_tensorflows_reason_and_what_to_install():
    variables = ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": ""}
    variables.pop("TF_CPP_MIN_LOG_LEVEL", None)
    script = "from a3c.runtime import start_tensorflow; start_tensorflow(threads=1, gpu=0)"
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True)
    message = os.fsdecode(done.stderr).partition("InputError: ")[2]
    assert "TensorFlow says: failed call to cuInit" in message
    assert "CUDA_VISIBLE_DEVICES is ''" in message
    assert "tensorflow[and-cuda]" in message


def test_only_the_tested_series_of_tensorflow_is_allowed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [allowed] = (r.specifier for r in map(Requirement, listed) if r.name == "tensorflow")
    major, minor, _ = tf.__version__.split(".", 2)
    series = [f"{major}.{int(minor) + step}.0" for step in (-1, 0, 1)]
    assert [version in allowed for version in series] == [False, True, False]
