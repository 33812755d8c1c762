"""Formats a backtest's figures."""

import re
import textwrap
from collections.abc import Mapping
from typing import Any

import pandas as pd

_OPTION = re.compile(r"--set '.*?'(?=,)|\w+=\{.*?\}")
_FORMATS = {
    "total_return": ("Total return", "+,.2%"),
    "buy_and_hold_return": ("Buy and hold, close to close", "+,.2%"),
    "annual_return": ("Annual return", "+,.2%"),
    "sharpe": ("Sharpe ratio", ",.2f"),
    "sortino": ("Sortino ratio", ",.2f"),
    "volatility": ("Annual volatility", ",.2%"),
    "alpha": ("Annual alpha", "+,.2%"),
    "beta": ("Beta", ",.2f"),
    "information_ratio": ("Information ratio", ",.2f"),
    "max_drawdown": ("Deepest drawdown", ",.2%"),
    "drawdown_days": ("Longest drawdown, days", ",.2f"),
    "exposure": ("Time in the market", ".1%"),
    "turnover": ("Turnover, times equity", ",.1f"),
    "largest_position": ("Largest position", ",.1%"),
    "holding_bars": ("Typical holding time, bars", ",.1f"),
    "long_return": ("Return from long positions", "+,.2%"),
    "short_return": ("Return from short positions", "+,.2%"),
    "fees": ("Fees", ",.2f"),
    "break_even_cost": ("Break-even cost of a fill", ".4%"),
    "closed_trades": ("Closed trades", ","),
    "open_trades": ("Open trades", ","),
    "open_profit": ("Profit of open trades", "+,.2f"),
    "win_rate": ("Win rate, closed trades", ".1%"),
    "profit_factor": ("Profit factor, closed trades", ",.2f"),
    "audit_difference": ("Audit difference", ".1e"),
}


def labelled(figures: Mapping[str, Any]) -> dict[str, str]:
    return {
        label: number(figures[name], spec)
        for name, (label, spec) in _FORMATS.items()
        if name in figures
    }


def number(value: float | None, spec: str) -> str:
    if value is None or pd.isna(value):
        return "n/a"
    if len(text := format(value, spec)) <= 14:
        return text
    return f"{100 * value:+.2e}%" if spec.endswith("%") else f"{value:.2e}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def period(start: Any, end: Any) -> str:
    first, last = pd.Timestamp(start), pd.Timestamp(end)
    are_days = first == first.normalize() and last == last.normalize()
    spec = "%Y-%m-%d" if are_days else "%Y-%m-%d %H:%M"
    return f"{first:{spec}} to {last:{spec}}"


def compared_rows(figures: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
    """Returns the agent's figures and all that they are compared with, each under a label."""
    subject = capitalised(figures["subject"])
    rows = [(subject, figures), (f"{subject}, filled one bar later", figures["one_bar_later"])]
    if figures["default_fill"]:
        rows.append((f"{subject}, with the default fill", figures["default_fill"]))
    if figures["training"]:
        rows.append(("Agent, on its training bars", figures["training"]))
    rows += [(f"{name} alone", own) for name, own in figures["members"].items()]
    return rows + [(capitalised(name), own) for name, own in figures["baselines"].items()]


def note_on_years(figures: Mapping[str, Any]) -> str:
    """Says what the annual figures rest on, unless they were measured over a year."""
    if not (per_year := figures["bars_per_year"]):
        return "There are no annual figures: the data is too short to show when its market is open."
    if figures["bars"] >= per_year or figures["ruined"]:
        return ""
    return f"Annual figures are extrapolated from under a year, at {per_year:,.0f} bars a year."


def as_text(figures: Mapping[str, Any]) -> str:
    heading = f"{period(figures['start'], figures['end'])}, {figures['bars']:,} bars"
    heading += "\n" + _paragraph(figures["terms"])
    table = "\n".join(f"  {label:<28}{value:>14}" for label, value in labelled(figures).items())
    if note := note_on_years(figures):
        table += f"\n{_paragraph(note)}"
    verdict = _paragraph(figures["verdict"])
    rows = [("", "Total return", "Sharpe")] + [
        (name[-32:], number(own["total_return"], "+,.2%"), number(own["sharpe"], ",.2f"))
        for name, own in compared_rows(figures)
    ]
    compared = "\n".join("  {:<32}{:>14}{:>9}".format(*row) for row in rows)
    verdict += "\n" + _paragraph(figures["comparison"])
    if factors := figures["factors"]:
        betas = ", ".join(
            f"{name} {own['beta']:+.2f}" for name, own in factors["exposures"].items()
        )
        ends = (number(factors[key], "+,.1%") for key in ("alpha", "alpha_low", "alpha_high"))
        remaining = "The alpha that remains is {} a year, with a 90% interval of {} to {}."
        verdict += "\n" + _paragraph(f"Exposures: {betas}. {remaining.format(*ends)}")
    return f"{heading}\n\n{table}\n\n{compared}\n\n{verdict}\n\nThe report is {figures['report']}"


def _paragraph(text: str) -> str:
    """Wraps the text, but not an option that is meant to be copied."""
    joined = _OPTION.sub(lambda option: option[0].replace(" ", "\0"), text)
    lines = textwrap.fill(joined, 80, break_long_words=False, break_on_hyphens=False)
    return lines.replace("\0", " ")
