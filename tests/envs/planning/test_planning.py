import gzip
import itertools
import json
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from a3c.errors import InputError
from a3c.search.problem import check_endings
from envs.planning import TSP, JobShop, jobshop
from envs.planning.cities import Cities
from envs.planning.jobshop_files import read_shop
from envs.planning.shop import Shop
from envs.planning.tsp_files import read_cities
from envs.problems import ProblemVectorEnv
from tests.runs import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.*no newline")

SHARED = ROOT.parent / "shared/planning"
TSPLIB = """NAME: t
TYPE : TSP
DIMENSION: 3
EDGE_WEIGHT_TYPE: EUC_2D
NODE_COORD_SECTION
1 0 0
2 3 0
3 3 4.4
EOF
"""
ORLIB = "# two jobs\n2 3\n0 1 1 2 2 3\n2 4 0 5 1 6\n"
TAILLARD = (
    "Nb of jobs, Nb of Machines, Seed\n2 3 8406\nTimes\n1 2 3\n4 5 6\nMachines\n1 2 3\n3 1 2\n"
)


def written(text, encoding="utf-8"):
    Path("instance").write_bytes(text.encode(encoding))
    return Path("instance")


def every_ending(problem, state):
    """Each finished state, with the greatest estimate on the way to it."""
    view = problem.observe(state[np.newaxis])
    assert all(np.isfinite(part).all() for part in view.values())
    estimate, actions = view["estimate"].item(), np.flatnonzero(view["legal"][0])
    if not len(actions):
        yield state, 1.0, estimate
    for following in (
        problem.step(np.stack([state] * len(actions)), actions) if len(actions) else ()
    ):
        for end, ratio, final in every_ending(problem, following):
            yield end, max(ratio, estimate / final if final else 1), final


@pytest.mark.parametrize("count", [2, 3, 6])
def test_tours_are_all_the_permutations_with_their_lengths(count):
    problem = TSP(count)
    [state] = problem.generate(np.random.default_rng(count), 1)
    points, tours, units = state[:, :2].copy(), [], []
    for end, ratio, estimate in every_ending(problem, state):
        tours.append(tour := problem.solution(end))
        length = sum(np.linalg.norm(points[tour[k]] - points[tour[k - 1]]) for k in range(count))
        assert problem.objective(end[np.newaxis])[0] == pytest.approx(length)
        assert Cities(points, "plane").check(tour) == pytest.approx(length)
        assert ratio < 1 + 1e-6  # so every estimate was a lower bound
        units.append(length / estimate)
    assert tours == [[0, *rest] for rest in itertools.permutations(range(1, count))]
    assert units == pytest.approx([units[0]] * len(units))


def brute_force(shop):
    best = np.inf
    jobs, length = shop.durations.shape
    for order in ORDERS:
        step, ready, free = [0] * jobs, [0] * jobs, [0] * length
        for job in order:
            machine = shop.machines[job, step[job]]
            ready[job] = free[machine] = (
                max(ready[job], free[machine]) + shop.durations[job, step[job]]
            )
            step[job] += 1
        best = min(best, max(ready))
    return best


ORDERS = [
    order
    for order in itertools.product(range(3), repeat=9)
    if sorted(order) == sorted([0, 1, 2] * 3)
]


@pytest.mark.parametrize("seed", range(6))
def test_schedules_are_feasible_and_one_is_optimal(seed):
    rng, problem = np.random.default_rng(seed), JobShop()
    shop = Shop(rng.random((3, 3)).argsort(), rng.integers(0, 4 if seed % 2 else 99, (3, 3)))
    makespans = []
    for end, ratio, _ in every_ending(problem, jobshop.first_states(shop.machines, shop.durations)):
        makespans.append(shop.check(problem.solution(end)))
        assert (problem.objective(end[np.newaxis])[0], ratio) == (makespans[-1], 1)
    assert min(makespans) == brute_force(shop)


def test_the_checks_refuse_what_is_not_feasible():
    shop = read_shop(written(ORLIB))
    assert shop.check([[0, 1, 4], [0, 4, 9]]) == 15
    for schedule, words in [
        ([[0, 1, 3], [0, 4, 9]], "machine 2"),
        ([[0, 0, 4], [0, 4, 9]], "before"),
    ]:
        with pytest.raises(ValueError, match=words):
            shop.check(schedule)
    with pytest.raises(ValueError, match="every city"):
        read_cities(written(TSPLIB)).check([0, 1, 1])


@pytest.mark.filterwarnings("ignore:.*(infinity|render)")
@pytest.mark.parametrize("name", ["envs:TSP-v0", "envs:JobShop-v0"])
def test_each_is_a_gymnasium_environment_whose_return_is_minus_the_objective(name):
    check_env(gymnasium.make(name).unwrapped)
    env = gymnasium.make(name)
    _, info = env.reset(seed=3)
    problem, total, is_over = env.unwrapped.problem, 0, False
    states = problem.generate(np.random.default_rng(3), 1)
    while not is_over:
        action = env.action_space.sample(info["action_mask"])
        _, reward, is_over, _, info = env.step(action)
        states, total = problem.step(states, np.array([action])), total + reward
    assert total == pytest.approx(-problem.objective(states)[0])


def test_a_view_that_does_not_fit_is_refused():
    class Flat(TSP):
        def observe(self, states):
            return super().observe(states) | {"estimate": np.zeros(len(states))}

    with pytest.raises(ValueError, match=r"estimate as float64\[2\]"):
        ProblemVectorEnv(Flat(), 2)


def test_a_game_must_end_and_know_its_objective_then():
    class Vague(TSP):
        def observe(self, states):
            return super().observe(states) | {"estimate": np.ones((len(states), 1))}

    class Endless(TSP):
        def step(self, states, actions):
            return states

    check_endings(TSP())
    check_endings(JobShop())
    for problem, words in [(Vague(), "is not its objective"), (Endless(3), "still has legal")]:
        with pytest.raises(InputError, match=words):
            check_endings(problem)


@pytest.mark.parametrize(
    ("metric", "length"), [("EUC_2D", 3 + 4 + 5), ("CEIL_2D", 3 + 5 + 6), ("ATT", 1 + 2 + 2)]
)
def test_tsplib_rounds_each_edge(metric, length):
    assert read_cities(written(TSPLIB.replace("EUC_2D", metric))).check([0, 1, 2]) == length


def test_a_globe_has_no_seam():
    cities = read_cities(written("name,lon,lat\na,179.5,0\nb,-179.5,0\nc,179.5,0.01"))
    assert cities.check([0, 1, 2]) == pytest.approx(2 * 111.2 + 1.1, abs=0.1)
    assert np.ptp(cities.state[:, 0]) == pytest.approx(np.radians(1))


@pytest.mark.skipif(not SHARED.exists(), reason="the shared instances are absent")
def test_published_files():
    burma = [0, 1, 13, 2, 3, 4, 5, 11, 6, 12, 7, 10, 8, 9]
    assert (
        read_cities(SHARED / "burma14.tsp").check(burma)
        == json.loads((SHARED / "optima.json").read_text())["burma14"]
    )
    assert [len(read_cities(SHARED / f"{name}.tsp").points) for name in ("att48", "berlin52")] == [
        48,
        52,
    ]
    for name in ("ft06", "la01", "ta01"):
        np.testing.assert_equal(
            *(vars(read_shop(SHARED / f"{name}.{layout}.txt")) for layout in ("orlib", "taillard"))
        )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        TSPLIB,
        "0,0\r\n3,0\r\n3,4.4",
        "Y;Straße;X\n0;a;0\n0;b;3\n4,4;c;3\n",
        '"a, b",0,0\nb,3,0\nc,3,4.4',
        "1 0 0\n2 3 0\n3 3 44e-1",
        "x_coord,y_coord,demand\n0,0,5\n3,0,\n3,4.4,7\n",
        "\tx\ty\n0\t0\t0\n1\t3\t0\n2\t3\t4.4\n",
        "# by hand\n# y x\n0 0\n0 3\n4.4 3\n",
        "0,1\n0.0,0.0\n3.0,0.0\n3.0,4.4\n",
        "#1,0,0\nnorth_section,3,0,\n#3,3,4.4\n",
        "0,0,depot\n3,0,a\n3,4.4,b\n",
    ],
)
def test_cities_read_the_same_in_any_dress(text, encoding):
    assert read_cities(written(text, encoding)).points.tolist() == [[0, 0], [3, 0], [3, 4.4]]


@pytest.mark.parametrize("text", [ORLIB, TAILLARD, "instance x\n+++\n10x5 of old\n" + ORLIB])
def test_both_layouts_are_told_apart(text):
    shop = read_shop(written(text))
    assert (shop.machines.tolist(), shop.durations.tolist()) == (
        [[0, 1, 2], [2, 0, 1]],
        [[1, 2, 3], [4, 5, 6]],
    )


@pytest.mark.parametrize(
    ("read", "text", "words"),
    [
        (read_cities, TSPLIB.partition("3 3")[0], "line 7: the cities end after 2 of 3"),
        (read_cities, TSPLIB.replace("2 3 0", "1 3 0"), "line 7: city 1 is given twice"),
        (read_cities, TSPLIB.replace("4.4", "nan"), "line 8: 'nan'"),
        (read_cities, TSPLIB.replace(": 3", ": 2"), "line 8: there is no city 3"),
        (read_cities, TSPLIB.replace(": 3", ": 999999999"), "line 3: .* limits are 2 and 1,000"),
        (
            read_cities,
            TSPLIB.replace("EUC_2D", "EXPLICIT").replace("NODE_COORD", "EDGE_WEIGHT"),
            "line 4: .*needs coordinates",
        ),
        (read_cities, TSPLIB.replace(": TSP", ": CVRP"), "line 2: .*only TSP"),
        (read_cities, "x,y\n1,2\n3\n", "line 3: '' is not a usable number"),
        (read_cities, "1,oops\n1,2\n3,4\n", "line 1: 'oops'"),
        (read_cities, "0.1,0.2,5\n0.3,0.4,6\n", "line 1: .*table with x and y"),
        (read_cities, "NA,NA\n1,2\n3,4\n", "line 1: 'NA'"),
        (read_cities, "0,1,2\n1,0,3\n2,3,0\n", "line 1: .*needs coordinates"),
        (read_cities, ",a,b,c\na,0,1,2\nb,1,0,3\nc,2,3,0\n", "line 1: .*needs coordinates"),
        (read_cities, ORLIB, "line 3: it has 6 cells"),
        (read_cities, " " * 2**21, "over the limit"),
        (read_shop, ORLIB[:-5], "line 4: it has 4 numbers"),
        (read_shop, TAILLARD[:-6], "line 7: the file ends after 3 of its 4 rows"),
        (read_shop, ORLIB + "0 1 1 2 2 3", "line 5: its 2 jobs have ended"),
        (read_shop, ORLIB.replace("2 4", "3 4"), "line 4: a job must use each machine"),
        (read_shop, ORLIB.replace("5", "-5"), "line 4: -5 should be"),
        (read_shop, "1000 1000\n", "line 1: .* limit of 2,000"),
        (read_shop, TSPLIB, "line 5: this is a TSPLIB file"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_line(read, text, words):
    with pytest.raises(ValueError, match=words):
        read(written(text))


def test_a_file_that_may_be_cut_within_its_last_number_gets_a_warning():
    with pytest.warns(UserWarning, match="is its last number whole"):
        read_cities(written(TSPLIB.partition(".4")[0]))


@given(
    st.sampled_from([TSPLIB, "x,y\n0,0\n3,0\n3,4", ORLIB, TAILLARD]),
    st.integers(0, 100),
    st.integers(0, 9),
    st.text("0123456789 \n-.,;:e#x" + chr(34), max_size=5),
)
def test_a_damaged_file_is_refused_or_gives_a_sound_instance(
    tmp_path_factory, text, at, cut, extra
):
    path = tmp_path_factory.getbasetemp() / "damaged"
    at %= len(text)
    path.write_text(text[:at] + extra + text[at + cut :])
    for problem in (TSP(), JobShop()):
        try:
            instance = problem.read(path)
        except ValueError as error:
            assert str(error).startswith(("line ", "it is empty"))
        else:
            end = next(every_ending(problem, instance.state))[0]
            assert instance.check(problem.solution(end)) >= 0


def test_a_table_of_cities_may_have_a_title_a_total_and_digit_groups():
    text = "Depots, 2024\n\nname\tx\ty\na\t1,200\t0\nb\t3.5\t4\nTotal\t1,203.5\t4\n"
    with pytest.warns(UserWarning, match="dropped line 6"):
        assert read_cities(written(text)).points.tolist() == [[1200, 0], [3.5, 4]]


def test_a_comma_that_no_coordinate_settles_needs_the_decimal_mark():
    path = written("x\ty\n1,200\t0\n3\t4\n")
    with pytest.raises(ValueError, match="pass decimal="):
        TSP().read(path)
    assert [TSP().read(path, decimal=mark).points[0, 0] for mark in ".,"] == [1200, 1.2]


def test_an_encoding_can_be_named():
    assert len(TSP().read(written(TSPLIB, "cp500"), encoding="cp500").points) == 3
    assert JobShop().read(written(ORLIB, "cp500"), encoding="cp500").durations.sum() == 21
    with pytest.raises(ValueError, match="there is no encoding 'morse'"):
        TSP().read(written(TSPLIB), encoding="morse")


@pytest.mark.parametrize(
    "header",
    [
        "Latitude (deg),Longitude (deg)",
        "geoLat,geoLng",
        "INTPTLAT,INTPTLONG",
        "LAT_DD,LONG_DD",
        "Breite [°],Länge [°]",
        "y (lat),x (lon)",
    ],
)
def test_degrees_are_known_by_a_word_of_their_heading(header):
    cities = read_cities(written(f"{header}\n0,0\n0,90\n"))
    assert cities.check([0, 1]) == pytest.approx(6371 * np.pi)


def test_cities_may_be_packed_or_in_a_workbook():
    Path("packed").write_bytes(gzip.compress(TSPLIB.encode()))
    pd.DataFrame({"x": [0, 3, 3], "y": [0, 0, 4.4]}).to_excel("book.xlsx")
    for name in ("packed", "book.xlsx"):
        assert read_cities(Path(name)).points.tolist() == [[0, 0], [3, 0], [3, 4.4]]


@pytest.mark.parametrize(
    ("form", "numbers"),
    [
        ("UPPER_ROW", "1 2 4\n8 16 32"),
        ("LOWER_COL", "1 2 4 8 16 32"),
        ("LOWER_ROW", "1 2 8 4 16 32"),
        ("LOWER_DIAG_ROW", "0 1 0 2 8 0 4 16 32 0"),
        ("UPPER_DIAG_ROW", "0 1 2 4 0 8 16 0 32 0"),
        ("FULL_MATRIX", "0 1 2 4\n1 0 8 16\n2 8 0 32\n4 16 32 0"),
    ],
)
def test_a_matrix_scores_the_tour_and_display_coordinates_guide_it(form, numbers):
    head = f"DIMENSION: 4\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: {form}\n"
    points = "DISPLAY_DATA_SECTION\n1 0 0\n2 0 1\n3 1 1\n4 1 0\nEOF\n"
    cities = read_cities(written(f"{head}EDGE_WEIGHT_SECTION\n{numbers}\n{points}"))
    assert (cities.check([0, 1, 2, 3]), cities.check([0, 2, 1, 3])) == (45, 30)
    assert cities.points[2].tolist() == [1, 1]


def test_one_of_several_job_shops_is_chosen_by_name_or_number():
    path = written("2 shops\ninstance one\n1 2\n0 3 1 2\n+++\ninstance Two\n1 2\n1 5 0 7\n")
    for choice in ("two", 2):
        assert read_shop(path, instance=choice).durations.tolist() == [[5, 7]]
    for choice in (None, "three"):
        with pytest.raises(ValueError, match="--instance among one, two"):
            read_shop(path, instance=choice)


def test_generated_instances_have_a_limit():
    with pytest.raises(ValueError, match=r"cities should be .* to 10,000"):
        TSP(cities=100_000)
    with pytest.raises(ValueError, match="over the limit of 100,000"):
        JobShop(jobs=10**6)


def test_a_row_of_units_and_a_typographic_minus():
    cities = read_cities(written("name,lat,lon\n,deg,deg\nA,1.5,\N{MINUS SIGN}3.5\nB,2,4\n"))
    assert cities.points.tolist() == [[1.5, -3.5], [2, 4]]


def test_degrees_may_have_a_hemisphere():
    cities = read_cities(written("name,lat,lon\nA,31.95 S,115.86° E\nB,40.4N,3.7 W\n"))
    assert cities.points.tolist() == [[-31.95, 115.86], [40.4, -3.7]]
