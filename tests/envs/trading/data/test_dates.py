import pytest

from envs.trading import read_bars
from tests.envs.trading.markets import make, random_frame


@pytest.mark.parametrize("timezone", ["America/New_York", "Asia/Tokyo", None])
@pytest.mark.parametrize("written_in", [None, "America/New_York", "Asia/Tokyo"])
def test_a_daily_bar_keeps_its_own_date(written_in, timezone):
    frame = random_frame(0, 90, 0.01)
    env = make(
        frame.tz_localize(written_in), timezone=timezone, start_weekdays=["mon"], episode_bars=3
    )
    for seed in range(5):
        info = env.reset(seed=seed)[1]
        assert (info["time"].day_name(), info["price"]) == ("Monday", frame.close[info["time"]])


def test_the_reader_still_gives_utc():
    assert read_bars(random_frame(0).tz_localize("Asia/Tokyo")).index[0].hour == 15
