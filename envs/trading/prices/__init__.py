"""Reads prices, in six stages. Each is handed the result of the one before.

1. `sources`: paths, globs and folders become bytes.
2. `tables`: bytes and frames become tables.
3. `roles`: each column gets its meaning, and the instrument that it is of.
4. `instruments`: each instrument's rows are gathered, checked and put in time order.
5. `events`: its dividends and splits are found.
6. `bars`: its rows are adjusted or resampled, and `joins` adds outside series.

`reader` runs the stages. `notation` knows how vendors write headings, times and JSON.
"""
