"""Looks among the installed packages for one that registers an environment."""

import re
import sys
from collections.abc import Iterator
from importlib import metadata

import gymnasium


def register_namespace(namespace: str) -> None:
    """Runs the plug-in that a package declares for a namespace, as Gymnasium did before 1.0."""
    if not any(spec.namespace == namespace for spec in gymnasium.registry.values()):
        for plugin in metadata.entry_points(group="gymnasium.envs", name=namespace):
            if callable(register := plugin.load()):
                register()


def likely_module(env_id: str) -> str | None:
    """Returns a package that is not imported and seems to register the id. It imports none."""
    family = re.split(r"[-/]", env_id)[0]  # MiniGrid, of MiniGrid-Empty-5x5-v0
    quoted = re.compile(rf"""["']{re.escape(family)}[-/{{]""")
    for module, source in _packages_on_gymnasium():
        stem = re.sub(r"^gym(nasium)?_|_(gym(nasium)?|envs?)$", "", module.lower())
        is_alike = quoted.search(source) or family.lower().startswith(stem.replace("_", ""))
        if is_alike and module not in sys.modules:
            return module
    return None


def _packages_on_gymnasium() -> Iterator[tuple[str, str]]:
    """Yields each top-level package that depends on Gymnasium, and the text of its `__init__`."""
    for distribution in metadata.distributions():
        if any(need.lower().startswith("gymnasium") for need in distribution.requires or ()):
            for file in distribution.files or ():
                if file.parts[1:] == ("__init__.py",):
                    yield file.parts[0], file.read_binary().decode(errors="replace")
