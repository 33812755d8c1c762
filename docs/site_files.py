"""Adds the examples and the benchmarks' configs to the site, since pages link to them."""

from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: Any) -> Files:
    for path in [*_ROOT.glob("examples/*.*"), *_ROOT.glob("benchmarks/*.yaml")]:
        name = path.relative_to(_ROOT).as_posix()
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Points links at those copies, which are one folder nearer than in the repository."""
    for folder in ("examples", "benchmarks"):
        markdown = markdown.replace(f"../{folder}/", f"{folder}/")
    return markdown
