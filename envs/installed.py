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


def likely_modules(env_id: str) -> Iterator[str]:
    """Yields unimported packages that use Gymnasium, and whose metadata suggests the id."""
    family = re.split(r"[-/]", env_id)[0]  # MiniGrid, of MiniGrid-Empty-5x5-v0
    mention = re.compile(rf"\b{re.escape(family)}([-/][\w.-]+)?-v\d")
    for module, names in metadata.packages_distributions().items():
        package = metadata.distribution(names[0])
        needs = package.requires or ()
        if module in sys.modules or not any(one.lower().startswith("gymnasium") for one in needs):
            continue
        stem = re.sub(r"^gym(nasium)?_|_(gym(nasium)?|envs?)$", "", module.lower())
        is_alike = family.lower().startswith(stem.replace("_", ""))
        if is_alike or mention.search(str(package.metadata.json.get("description"))):
            yield module
