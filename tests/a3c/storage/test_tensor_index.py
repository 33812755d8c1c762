import contextlib
from pathlib import Path

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from a3c.storage.tensor_index import data_size
from tests.runs import ROOT

INDEX = (ROOT / "tests/fixtures/format-1/checkpoints/model.ckpt-256.index").read_bytes()


@pytest.mark.parametrize("count", [1, 300])
def test_the_size_is_that_of_the_file_that_tensorflow_wrote(count):
    names = [f"{number}/{'x' * 2000}" for number in range(count)]  # 300 fill several blocks
    tensors = [tf.constant([1.0] * (number % 50)) for number in range(count)]
    tf.raw_ops.SaveV2(
        prefix="c", tensor_names=names, shape_and_slices=[""] * count, tensors=tensors
    )
    assert data_size(Path("c.index").read_bytes()) == Path("c.data-00000-of-00001").stat().st_size


def test_an_index_that_is_cut_anywhere_is_refused():
    for length in range(0, len(INDEX), 7):
        with pytest.raises(ValueError, match="no footer"):
            data_size(INDEX[:length])


@given(st.dictionaries(st.integers(1, len(INDEX)), st.integers(0, 255), max_size=20))
def test_a_garbled_index_gives_a_size_or_a_value_error(changes):
    garbled = bytearray(INDEX)
    for from_end, byte in changes.items():
        garbled[-from_end] = byte
    with contextlib.suppress(ValueError):
        assert data_size(bytes(garbled)) >= 0
