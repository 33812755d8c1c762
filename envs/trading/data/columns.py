"""Names the columns of the [N, K, NUM_COLUMNS] array in which the bars of K instruments lie."""

import numpy as np

PRICES = ["open", "high", "low", "close"]
OPEN, HIGH, LOW, CLOSE, VOLUME = range(5)
IS_OPEN = 5  # whether the instrument had a bar. If not, its prices are its last close
YEARS = 6  # since the bar before
IS_LISTED = 7
SPREAD = 8  # as quoted, as a fraction of the price
DIVIDEND = 9  # for each share held at this bar's open, after its split
SPLIT = 10  # new shares for each old one
GROWTH = 11  # a price times this has the dividends and splits so far put back
IS_TRADED = 12  # whether it had a bar, and was not halted
IS_SUSPECT = 13  # whether the audit has a finding here
FLOOR, CEILING = 14, 15  # beyond which a price is suspect
IS_AHEAD = 16  # whether this bar opens before another instrument's last bar has closed
USUAL_YEARS = 17  # as YEARS, but with nights and weekends shared among the bars of a day
LACKS_PATH = 18  # whether the open, or the high and the low, only stand in for missing ones
NUM_COLUMNS = 19

YEAR = np.timedelta64(365 * 24 + 6, "h")


def blank_bars(*shape: int) -> np.ndarray:
    """Returns bars that are listed and have no prices, dividends or splits."""
    bars = np.zeros((*shape, NUM_COLUMNS))
    bars[..., [IS_LISTED, SPLIT, GROWTH]] = 1
    bars[..., CEILING] = np.inf
    return bars


def adjusted(bars: np.ndarray, column: int = CLOSE) -> np.ndarray:
    """Returns a column of prices whose changes are a holder's returns."""
    return bars[..., column] * bars[..., GROWTH]
