"""Checks what the report says of each feature."""

import numpy as np
import pytest

from envs.trading.backtest.attribution import explain_features
from envs.trading.backtest.playing import Leg, play
from envs.trading.data.dataset import load_dataset
from envs.trading.settings import Settings


class SignOfTheFirstFeature:
    def act(self, observation):
        return np.sign(observation["market"][-1, 5:6])

    def reset(self):
        pass


def test_a_feature_that_only_resembles_the_one_in_use_has_no_effect():
    arguments = {"data": "planted_signal", "actions": "continuous", "window": 2}
    features = ["returns_5", "distance_5", "returns"]
    settings = Settings.parse(arguments | {"features": features, "split": "test"}).in_one_pass()
    data = load_dataset(settings)
    legs = [Leg(SignOfTheFirstFeature(), data, len(data.times))]
    table = explain_features(legs, play(legs, settings), lambda legs: play(legs, settings))
    assert table.index[:3].tolist() == ["returns_5", "distance_5", "returns, 1 of 4"]
    assert table["effect"].iloc[0] == pytest.approx(np.sqrt(2 / np.pi), abs=0.1)
    assert not table[["effect", "sharpe_lost"]].iloc[1:].any(axis=None)
