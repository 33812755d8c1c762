from pathlib import Path

import pytest
from selenium.webdriver import ActionChains

from envs.trading.backtest.playing import Leg, play
from envs.trading.backtest.result import conclude
from envs.trading.backtest.verdict import Trials
from envs.trading.generators import random_walk
from launcher.trading.backtest import publish
from tests.envs.trading.markets import hashed_pass, prepare, random_portfolio

pytestmark = pytest.mark.slow

NAME = '<img src=x onerror="document.title=1">{{ 7*7 }}$x^$'


@pytest.mark.parametrize("width", [400, 1200])
def test_in_a_browser_it_draws_everything_fetches_nothing_and_shows_names_as_text(browser, width):
    data = random_portfolio(0, 400, 0.01)
    data[NAME] = data.pop("thin")
    played = hashed_pass(data, commission=0.001)
    result = conclude(played, Path("out").absolute(), title=NAME, trials=Trials(), notes=[NAME])
    with pytest.warns(UserWarning):
        publish(result)
    browser.set_window_size(width, 900)
    browser.get(result.report.as_uri())

    text = browser.find_element("tag name", "body").text
    assert (browser.title, text.count(NAME) >= 4) == (NAME, True)
    assert result.verdict in text.replace("\n", " ")
    assert f"{result.total_return:+.2%}" in text
    drawn = browser.execute_script("return [...document.images].map(i => i.naturalWidth > 0)")
    assert drawn == [True] * 6
    chart = browser.find_element("css selector", "figure svg")
    whole = chart.text
    ActionChains(browser).drag_and_drop_by_offset(chart, 60, 0).perform()
    assert chart.text != whole
    browser.find_element("tag name", "button").click()
    assert chart.text == whole
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []
    page = "document.documentElement"
    assert browser.execute_script(f"return {page}.scrollWidth <= {page}.clientWidth")


def test_its_size_does_not_grow_with_the_bars():
    class Flipper:
        def reset(self):
            self.steps = 0

        def act(self, _):
            self.steps += 1
            return self.steps // 10 % 3

    sizes = []
    for bars in (10_000, 60_000):
        settings, _, data = prepare(random_walk(bars), actions="target")
        played = play([Leg(Flipper(), data, bars)], settings)
        files = dict(conclude(played, Path("out"), title="", trials=Trials()).files())
        sizes.append(len(files["report.html"]))
    assert sizes[1] < min(1.2 * sizes[0], 600_000)
