import math

import pytest

from launcher.config.comparison import describe_changes
from launcher.config.schema import Config


def prices(data, digest):
    return {"env": {"kwargs": {"data": data, "data_options": {"of": data}}}, "data_digest": digest}


@pytest.mark.parametrize(
    ("stored", "current", "keys"),
    [
        (prices("a.csv", "1"), prices("b.csv", "1"), []),
        (prices("a.csv", "1"), prices("a.csv", "2"), ["data"]),
        (prices("a.csv", "1"), prices("a.csv", None), ["data"]),
        (prices("a.csv", None), prices("a.csv", "1"), []),
        (prices("a.csv", None), prices("b.csv", "1"), ["data", "data_options.of"]),
    ],
)
def test_prices_are_compared_by_digest_if_one_was_stored_and_else_by_source(stored, current, keys):
    changes = describe_changes(stored, current)
    assert [line.split()[0] for line in changes] == [f"env.kwargs.{key}" for key in keys]


@pytest.mark.parametrize(
    ("kept", "changes"), [(3, []), (4, ["run.keep_last was 'unset' and is now 4"])]
)
def test_a_key_that_the_stored_config_lacks_has_its_default(kept, changes):
    config = Config(env={"id": "CartPole-v1"}, run={"keep_last": kept})
    stored = config.as_data()
    del stored["run"]["keep_last"]
    assert describe_changes(stored, config.as_data(), config) == changes


def test_an_ignored_key_covers_what_is_under_it_and_nan_equals_itself():
    stored = {"run": {"seed": 1}, "runs": 1, "gap": math.nan}
    current = {"run": {"seed": 2}, "runs": 2, "gap": math.nan}
    assert describe_changes(stored, current, ignored=["run"]) == ["runs was 1 and is now 2"]
