"""Measures the planners on instances that they never trained on, beside classical methods."""

import json
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.commands import EXAMPLES, Run, markdown_table, train
from envs.planning import TSP, JobShop
from envs.planning.cities import DISTANCES, Cities
from envs.planning.shop import Shop
from envs.planning.tsp import first_states
from launcher import solve

INSTANCES = Path(os.environ.get("PLANNING", "../shared/planning"))
_SIMULATIONS = 100


def tsp(directory: Path) -> str:
    trained = _train_for(10, "tsp.yaml", directory / "run", {})
    return _describe(trained) + tsp_tables(trained.directory)


def jobshop(directory: Path) -> str:
    trained = _train_for(10, "jobshop.yaml", directory / "run", {})
    return _describe(trained) + jobshop_table(trained.directory)


def methods(directory: Path) -> str:
    sets, rows = _RandomCities(10), []
    for method in ("ptp", "greedy_scalar", "vanilla", "nstep"):
        settings = {"env.kwargs.cities": 10, "trainer.method": method}
        if method in ("ptp", "greedy_scalar"):
            settings["trainer.value_scale"] = 1  # the example's is for values scaled to the tree
        if method == "nstep":
            settings["trainer.bootstrap_moves"] = 3  # with more than a game's eight, it is vanilla
        trained = _train_for(5, "tsp.yaml", directory / method, settings)
        gaps = [sets.row("", sets.planned(trained.directory, n))[1] for n in (0, _SIMULATIONS)]
        rows.append([method, f"{trained.summary()['games']:,}", *gaps])
    return markdown_table(["Method", "Games", "Greedy", "With search"], rows)


def tsp_tables(run: Path) -> str:
    from benchmarks import classical

    sets = _RandomCities(20)
    peers = {"Nearest neighbour": classical.nearest_neighbour, "2-opt": classical.two_opt}
    rows = [sets.row(f"Ours, {n} simulations", sets.planned(run, n)) for n in (0, _SIMULATIONS)]
    rows += [sets.row(name, partial(sets.by, peer)) for name, peer in peers.items()]
    rows.append(["OR-Tools", f"optimal: {sets.optima.mean():.4f}", f"{sets.exact_secs:.1f} s"])

    def answers(path: Path) -> dict[str, Callable[[], float]]:
        cities = TSP().read(path)
        solvers = peers | {"OR-Tools": classical.shortest_tour}
        return {name: partial(_length, cities, solver) for name, solver in solvers.items()}

    files = _files_table(run, ["berlin52.tsp", "att48.tsp", "burma14.tsp"], answers)
    return markdown_table(["1,000 of 20 cities", "Mean gap", "Time"], rows) + "\n" + files


def jobshop_table(run: Path) -> str:
    from benchmarks import classical

    def answers(path: Path) -> dict[str, Callable[[], float]]:
        shop = JobShop().read(path)
        solvers = {rule: partial(classical.dispatch, shop, rule) for rule in classical.RULES}
        solvers["OR-Tools"] = partial(classical.best_schedule, shop, seconds=10)
        return {name: partial(_makespan, shop, solver) for name, solver in solvers.items()}

    return _files_table(run, [f"{name}.orlib.txt" for name in ("ft06", "la01", "ta01")], answers)


class _RandomCities:
    """Holds the first thousand test instances of Kool et al. (2019), with their exact optima."""

    def __init__(self, count: int) -> None:
        from benchmarks.classical import shortest_tour

        points = np.random.RandomState(1234).uniform(size=(10_000, count, 2))[:1000]
        self._cities, self._states = [Cities(own, "plane") for own in points], first_states(points)
        self.optima, self.exact_secs = _timed(partial(self.by, shortest_tour))

    def by(self, solver: Callable[[np.ndarray], list[int]]) -> np.ndarray:
        return np.array([_length(cities, solver) for cities in self._cities])

    def planned(self, run: Path, simulations: int) -> Callable[[], np.ndarray]:
        from launcher.planning.saved_run import PlanningRun

        solver = PlanningRun(run, "best", trust=False).solver(TSP())

        def lengths() -> np.ndarray:
            ends = solver.solve(list(self._states), simulations)
            return np.array(
                [c.check(TSP().solution(end)) for c, end in zip(self._cities, ends, strict=True)]
            )

        return lengths

    def row(self, name: str, work: Callable[[], np.ndarray]) -> list[str]:
        lengths, seconds = _timed(work)
        return [name, f"{(lengths / self.optima).mean() - 1:.2%}", f"{seconds:.1f} s"]


def _train_for(minutes: int, example: str, directory: Path, settings: dict[str, Any]) -> Run:
    budget = {"run.max_env_steps": "null", "run.max_secs": 60 * minutes, "test": "null"}
    return train(EXAMPLES / example, directory, budget | settings)


def _describe(trained: Run) -> str:
    summary = trained.summary()
    phases = {phase: summary["profile"][phase] for phase in ("policy", "tree", "problem")}
    shares = ", ".join(f"{name} {secs / sum(phases.values()):.1%}" for name, secs in phases.items())
    return f"{summary['games']:,} games and {summary['env_steps']:,} steps. A search: {shares}.\n\n"


def _files_table(
    run: Path, names: list[str], answers: Callable[[Path], dict[str, Callable[[], float]]]
) -> str:
    optima = json.loads((INSTANCES / "optima.json").read_text())
    cells: dict[str, list[tuple[float, float]]] = {}
    for name in names:
        ours = {
            f"Ours, {n} simulations": partial(_solved, run, INSTANCES / name, n)
            for n in (0, _SIMULATIONS)
        }
        for method, work in (ours | answers(INSTANCES / name)).items():
            objective, seconds = _timed(work)
            cells.setdefault(method, []).append(
                (objective / optima[name.partition(".")[0]] - 1, seconds)
            )
    rows = [
        [
            method,
            *(f"{gap:.1%} in {secs:.1f} s" for gap, secs in own),
            f"{np.mean(own, axis=0)[0]:.1%}",
        ]
        for method, own in cells.items()
    ]
    return markdown_table(["Gap", *names, "Mean"], rows)


def _solved(run: Path, file: Path, simulations: int) -> float:
    return solve(run, file, simulations=simulations).objective


def _length(cities: Cities, solver: Callable[[np.ndarray], list[int]]) -> float:
    return cities.check(
        solver(DISTANCES[cities.metric](cities.points[:, np.newaxis], cities.points))
    )


def _makespan(shop: Shop, solver: Callable[[], list[list[int]]]) -> float:
    return shop.check(solver())


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started
