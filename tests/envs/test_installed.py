import sys

import gymnasium
import pytest

from envs.lookup import UnknownEnvironment, find_spec

REGISTER = "gymnasium.register('{}', entry_point='tests.tiny_envs:Counter')"
METADATA = "Name: mazes\nVersion: 1\nRequires-Dist: gymnasium>=1\n\nTry `Labyrinth-Large-v0`.\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as pip does, in the only folder on the path."""

    def install(source, entry_points=""):
        files = {
            "mazes/__init__.py": f"import gymnasium\n{source}",
            "mazes-1.dist-info/METADATA": METADATA,
            "mazes-1.dist-info/entry_points.txt": entry_points,
            "mazes-1.dist-info/RECORD": "mazes/__init__.py,,\n",
        }
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(sys, "path", [str(tmp_path)])

    known = set(gymnasium.registry)
    yield install
    sys.modules.pop("mazes", None)
    for name in set(gymnasium.registry) - known:
        del gymnasium.registry[name]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("Labyrinth-Small-v0", REGISTER.format("Labyrinth-Small-v0")),
        ("MazesSmall-v0", REGISTER.format("Maz' + 'esSmall-v0")),
    ],
)
def test_only_the_package_that_may_have_an_id_is_imported(install, name, source):
    install(source)
    with pytest.raises(UnknownEnvironment, match="did you mean CartPole-v1"):
        find_spec("CartPol-v1")
    assert "mazes" not in sys.modules
    assert find_spec(name).id == find_spec(f"mazes:{name}").id == name


def test_a_namespace_is_registered_by_its_entry_point(install):
    source = f"def register(): {REGISTER.format('Hedge/Small-v0')}"
    install(source, "[gymnasium.envs]\nHedge = mazes:register\n")
    assert find_spec("Hedge/Small").id == "Hedge/Small-v0"
    with pytest.raises(UnknownEnvironment, match="did you mean Hedge/Small-v0"):
        find_spec("Hedge/Smal-v0")
