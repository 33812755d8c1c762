"""Standardises features, by nothing that comes after their bar or after the training split."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

Scaling = np.ndarray  # [2, F] means and spreads


def moments_of_the_past(table: pd.DataFrame, stop: int, fewest: int) -> np.ndarray | None:
    """Returns the [2, rows, F] means and spreads so far, which stay as they are from `stop` on.

    Returns None if fewer than `fewest` rows before `stop` have values.
    """
    if table.iloc[:stop].notna().all(axis=1).sum() < fewest:
        return None
    past = table.iloc[:stop].expanding()
    moments = np.stack([past.mean().to_numpy(), past.std().to_numpy()])
    return np.nan_to_num(moments[:, np.minimum(np.arange(len(table)), stop - 1)])


def usual_scaling(scalings: Sequence[Scaling] | np.ndarray) -> Scaling:
    """Returns the scaling for an instrument that training never saw."""
    return np.median(scalings, axis=0)


def standardise(values: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Scales [..., F] values. What is missing or never varied becomes zero."""
    mean, spread = scaling
    if mean.shape[-1] != values.shape[-1]:
        raise ValueError(
            f"the features have {values.shape[-1]} columns, and had {mean.shape[-1]} in training"
        )
    scaled = (values - mean) / np.where(spread > 0, spread, np.inf)
    return np.nan_to_num(scaled.astype(np.float32))
