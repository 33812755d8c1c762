"""Adds the files outside docs/ that pages link to, and lists the public names for the reference."""

import importlib
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[1]
_CHANGELOG = "CHANGELOG.md"


def on_files(files: Files, config: Any) -> Files:
    for path in [_ROOT / _CHANGELOG, *_ROOT.glob("examples/*.*"), *_ROOT.glob("benchmarks/*.yaml")]:
        name = path.relative_to(_ROOT).as_posix()
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    # On the site, the top of the repository and docs/ are one folder.
    markdown = re.sub(rf"\.\./(?=examples/|benchmarks/|{_CHANGELOG})|(?<=\]\()docs/", "", markdown)
    return re.sub(r"^::: (\S+)$", _entries, markdown, flags=re.MULTILINE)


def _entries(package: re.Match[str]) -> str:
    """Asks mkdocstrings for each public name. It cannot read a lazy package's `__all__` itself."""
    names = sorted(importlib.import_module(package[1]).__all__, key=str.lower)
    paths = (f"{package[1]}.{name}" for name in names)
    return "\n\n".join(f"::: {path}" for path in paths if path != "a3c.InputError")  # launcher's
