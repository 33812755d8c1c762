"""Draws a learning curve that updates itself in a notebook."""

import io
import sys
from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

_CURVES = {  # by the key of the return: the key of its step, its label and its style
    "episode_return": ("env_steps", "last 100 training episodes", "-"),
    "evaluation_return": ("evaluation_env_steps", "evaluation", "o"),
}


class LiveCurve:
    """Redraws the learning curve in a notebook. Pass one to `Launcher` as a callback.

    Attributes:
        rows: The rows of metrics that the latest run has given it.
    """

    def __init__(self) -> None:
        self.rows: list[Mapping[str, Any]] = []
        self._display: Any = None

    def __call__(self, row: Mapping[str, Any]) -> None:
        is_new_run = self.rows and row["env_steps"] < self.rows[-1]["env_steps"]
        self.rows = [row] if is_new_run else [*self.rows, row]
        ipython = sys.modules.get("IPython")  # which a script need not have installed
        if not (ipython and ipython.get_ipython()):
            return
        from IPython.display import display

        if self._display is None or is_new_run:
            self._display = display(self, display_id=True)
        else:
            self._display.update(self)

    def _repr_png_(self) -> bytes:
        figure = Figure(figsize=(7, 2.8), layout="constrained")
        axes = figure.subplots()
        for key, (step_key, label, style) in _CURVES.items():
            if points := [(r[step_key], r[key]) for r in self.rows if r.get(key) is not None]:
                axes.plot(*zip(*points, strict=True), style, label=label, markersize=4)
                axes.legend(frameon=False, loc="lower right")
        axes.set(xlabel="environment steps", ylabel="return", xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        figure.savefig(picture := io.BytesIO(), format="png", dpi=100)
        return picture.getvalue()
