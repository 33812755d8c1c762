"""Lists the corrections since format 1 that can change a stored run's results."""

from collections.abc import Iterator
from typing import Any

_GENERATORS = ("sine", "random_walk", "mean_reverting", "planted_signal")
_LEVELS = ("stop_loss", "take_profit", "maintenance_margin", "drawdown_call", "target_call")
_BY_ARGUMENT = {
    "slippage": "Slippage is charged in full.",
    "impact": "`impact` takes a volume under one unit as it is, and follows splits.",
    "volatility_target": "`volatility_target` holds through the day, and never exceeds order_size.",
}


def of_any_run(config: dict[str, Any], *, is_game: bool) -> Iterator[str]:
    """Yields a sentence for each correction that bears on a run with this config."""
    env = config["env"]
    if env["kwargs"].get("max_episode_steps", 0) in (None, -1):
        yield "Its `max_episode_steps` means that episodes have no limit."
    if "NormalizeObservation" in str(env.get("wrappers")):
        yield (
            "The statistics of NormalizeObservation were never saved. `evaluate` measures them "
            "again, but `load_agent` and exports lack them. A new run keeps them."
        )
    if config["trainer"].get("algorithm") in ("dqn", "sac"):
        yield "Any `action_used` of its environment is what it learns from."
    if is_game:
        yield "If its two agents cooperate, they are trained and scored as a team."


def of_trading(kwargs: dict[str, Any], *, is_direct: bool, is_first_release: bool) -> Iterator[str]:
    """Yields a sentence for each correction that bears on a trading run with these arguments.

    Args:
        is_direct: the arguments went straight to `Trading-v0`. Otherwise any may have been set.
    """
    data = kwargs.get("data", "sine")
    sources = list(data.values()) if isinstance(data, dict) else [data]
    if not is_direct or any(source not in _GENERATORS for source in sources):
        yield "Its prices are taken as they are now, since their old digest cannot be checked."
        yield "Any dividends, splits and quoted spreads in its prices are booked, each once."
        yield "No order gains from a suspect price, a halt or another zone's earlier open."
    if kwargs.get("features") or not is_direct:
        yield "A feature that may look ahead gets no verdict, until `trusted_features` lists it."
    yield from (words for name, words in _BY_ARGUMENT.items() if kwargs.get(name) or not is_direct)
    if kwargs.get("weights") == "market_neutral" and kwargs.get("order_size"):
        yield "No position exceeds `order_size`."
    if any(map(kwargs.get, _LEVELS)):
        yield "Where its prices lack opens, or highs and lows, stops fill at the open or the close."
    if kwargs.get("reward") == "shaped" and "shaping_discount" not in kwargs:
        yield "Rewards are shaped with `trainer.discount`."
    if len(sources) > 1:
        yield "A bar's orders are sized together, and trimmed where they would be refused."
    if is_first_release:
        if levels := [name for name in _LEVELS if kwargs.get(name)]:
            yield f"An exact touch triggers {' and '.join(levels)}."
        if kwargs.get("timezone") or kwargs.get("features"):
            yield "A daily bar with a zone keeps its own date, for features, sampling and splits."
        if not is_direct:
            yield (
                "Your code gets today's defaults of Trading-v0. For a portfolio on the dates that "
                'all its instruments share, it must pass universe="common".'
            )
    if not is_direct:
        yield "Targets are rebalanced, unless your code passes rebalance_band=None."
    yield "`evaluate` plays the validation split. Repeat any backtest, for today's verdict."
