"""Finds the examples that come with the package, and the tuned recipes among them."""

import contextlib
import json
import re
from pathlib import Path
from typing import Any

from a3c.errors import InputError, as_input_error

_PACKAGE = Path(__file__).parents[1]
# A wheel has them inside the package, and a checkout beside it.
FOLDER = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent / "examples"
_COMMANDS = {  # by suffix, in order of preference for a name that has none
    ".yaml": "a3c-lab --config",
    ".py": "python",
    ".ipynb": "jupyter lab",
    ".sh": "sbatch",
    ".yml": "kubectl apply -f",
}

# By environment and algorithm. The first is used when no algorithm is asked for.
RECIPES = {
    "ALE/Pong-v5": {"ppo": "pong", "a3c": "pong_a3c"},
    "Trading-v0": {"a3c": "trading"},
    "TSP-v0": {"gaz": "tsp"},
    "JobShop-v0": {"gaz": "jobshop"},
}


def recipe_for(env: Any, algorithm: Any) -> tuple[dict[str, Any], str] | None:
    """Returns the config that is tuned for an environment, and its name, if there is one."""
    from envs.lookup import find_spec  # here, so that `init` is instant
    from launcher.loading.source import read_source

    recipes: dict[str, str] = {}
    with contextlib.suppress(Exception):  # checking the config reports it, with its cause
        recipes = RECIPES.get(find_spec(env).id, {})
    name = recipes.get(str(algorithm)) if algorithm else next(iter(recipes.values()), None)
    if name is None:
        return None
    config = read_source(FOLDER / f"{name}.yaml", trust=False)
    config["env"]["id"] = env
    del config["run"]["log_dir"]  # each command starts a new run
    return config, name


def listing() -> str:
    """Returns a line for each example, with its name and what it shows."""
    files = _by_name()
    width = max(map(len, files))
    lines = [f"{name:<{width}}  {_title(file)}" for name, file in sorted(files.items())]
    return "\n".join([*lines, "", "To write one into this folder: a3c-lab init NAME"])


def write_example(name: str) -> str:
    """Copies an example into the working directory, and says how to run it."""
    files = _by_name()
    source = (files | {file.name: file for file in files.values()}).get(name)
    if source is None:
        raise InputError(f"no example is called {name}. There are: {', '.join(sorted(files))}")
    text = source.read_text(encoding="utf-8").replace("examples/", "")
    with (
        as_input_error(f"cannot write {source.name}", OSError),
        Path(source.name).open("x", encoding="utf-8") as file,
    ):
        file.write(text)
    given = re.search(rf"(?:a3c-lab|python) .*{re.escape(source.name)}.*", text)
    command = given[0].removesuffix('"""') if given else f"{_COMMANDS[source.suffix]} {source.name}"
    return f"Wrote {source.name}. To run it: {command}"


def _by_name() -> dict[str, Path]:
    files: dict[str, Path] = {}
    for suffix in _COMMANDS:
        for file in FOLDER.glob(f"*{suffix}"):
            files[file.name if file.stem in files else file.stem] = file
    return files


def _title(file: Path) -> str:
    text = file.read_text(encoding="utf-8")
    if file.suffix == ".ipynb":
        return f"{json.loads(text)['cells'][0]['source'][0].strip('# ').strip()} (a notebook)"
    first = next(line for line in text.splitlines() if not line.startswith("#!"))
    return re.split(r":  |[:.]$", first.strip('#" '))[0]
