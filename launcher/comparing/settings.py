"""Decides which settings make runs alike, and labels groups by those that differ."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import pydantic

from a3c.config.schema import Section
from a3c.config.trainer import built_in_settings
from a3c.storage import python_objects
from launcher.config.schema import Config
from launcher.config.showing import flattened, redacted

Settings = Mapping[str, Any]

ALGORITHM = "trainer.algorithm"
_BEARING = (
    *("env", "policy", "trainer", "actors", "self_play"),
    *(f"cluster.{key}" for key in ("num_workers", "num_ps", "num_envs")),
    *(f"run.max_{key}" for key in ("env_steps", "secs", "games")),
    *(f"run.initial_ckpt_{key}" for key in ("dir", "partial")),
    *(f"evaluation.{key}" for key in ("target", "patience")),  # which end a run early
)
_NO_BEARING = (
    "env.skipped_wrappers",
    "actors.address",
    "actors.keys",
    "trainer.sync_timeout",
    "env.kwargs.trusted_features",
)
_MOST_KEYS = 3  # in a label, unless more are needed to tell groups apart
_LONGEST_VALUE = 40


def bears_on(key: str, metric: str) -> bool:
    """Returns whether a setting can change the metric, unlike a seed, a path or an address."""
    bearing = (*_BEARING, "evaluation") if metric.startswith("evaluation") else _BEARING
    return key not in _NO_BEARING and any(f"{key}.".startswith(f"{name}.") for name in bearing)


def settings_of(config: dict[str, Any], data_digest: str | None, metric: str) -> dict[str, Any]:
    """Returns a stored config's settings that bear on the metric. A missing key has its default."""
    settings = flattened(_defaults(config)) | flattened(config)
    if data_digest:  # the same prices may be at another path, and other prices at the same one
        data = settings.get("env.kwargs.data")
        source = PurePath(data).name if isinstance(data, str) else "prices"
        settings["env.kwargs.data"] = f"{source} ({str(data_digest)[:6]})"
    if start := settings.get("run.initial_ckpt_dir"):  # each seed may go on from its own
        own_seed = rf"(?<=seed)([-_=]?){settings['run.seed']}(?!\d)"
        settings["run.initial_ckpt_dir"] = re.sub(own_seed, r"\1*", str(start))
    return {key: v for key, v in settings.items() if v is not None and bears_on(key, metric)}


def identity(settings: Settings) -> tuple[tuple[str, str], ...]:
    """Returns a value that is equal for equal settings."""
    return tuple(sorted((key, _canonical(value)) for key, value in settings.items()))


def differing_keys(groups: Sequence[Settings]) -> list[str]:
    """Returns the keys that do not have one value in all groups, the algorithm first."""
    keys = dict.fromkeys([ALGORITHM, *(key for settings in groups for key in settings)])
    return [key for key in keys if _count_kinds(groups, [key]) > 1]


def label_groups(groups: Sequence[Settings]) -> tuple[list[str], list[str]]:
    """Returns a distinct label for each group, and the keys that differ but are in no label.

    A group is labelled by how it differs from the others of its algorithm, since two algorithms
    differ in most of their defaults.
    """
    differing = differing_keys(groups)
    endings = Counter(key.rpartition(".")[2] for key in differing)
    labels, named = list[str](), {ALGORITHM}
    for settings in groups:
        algorithm = settings.get(ALGORITHM)
        keys = _telling_keys([other for other in groups if other.get(ALGORITHM) == algorithm])
        parts = [shown(settings, ALGORITHM)] if ALGORITHM in differing or not keys else []
        for key in keys:
            ending = key.rpartition(".")[2]
            is_clear = endings[ending] == 1 and not key.startswith(("actors.", "evaluation."))
            parts.append(f"{ending if is_clear else key}={_shortened(shown(settings, key))}")
        label = ", ".join(parts)
        labels.append(f"{label} ({len(labels) + 1})" if label in labels else label)
        named.update(keys)
    if ALGORITHM in differing:
        named.update(key for key in differing if key.startswith("trainer."))
    return labels, [key for key in differing if key not in named]


def shown(settings: Settings, key: str) -> str:
    """Returns a setting as a user would write it, without any secret in it."""
    return _as_text(redacted(settings.get(key), key.rpartition(".")[2]))


def _telling_keys(groups: Sequence[Settings]) -> list[str]:
    keys = differing_keys(groups)
    if len(keys) <= _MOST_KEYS:
        return keys
    chosen: list[str] = []
    while _count_kinds(groups, chosen) < len(groups):
        chosen.append(max(keys, key=lambda key: _count_kinds(groups, [*chosen, key])))
    return [key for key in keys if key in chosen]


def _count_kinds(groups: Sequence[Settings], keys: Sequence[str]) -> int:
    return len({tuple(_canonical(settings.get(key)) for key in keys) for settings in groups})


def _canonical(value: Any) -> str:
    """Returns a text in which 1 is 1.0, a tuple is a list, and keys have no order."""
    match value:
        case {"python_tuple": inner} | {"python_path": inner}:
            return _canonical(inner)
        case dict():
            return str(sorted((str(key), _canonical(item)) for key, item in value.items()))
        case list():
            return str([_canonical(item) for item in value])
        case float() if value.is_integer():
            return str(int(value))
    return repr(value)


def _as_text(value: Any) -> str:
    match value:
        case {"python_tuple": inner} | {"python_path": inner} | {"python_object": inner}:
            return _as_text(inner)
        case {"start": start, "end": end, "steps": None, "hold": 0, "shape": "linear"}:
            return _as_text({"start": start, "end": end})
        case dict():
            items = (f"{key}: {_as_text(item)}" for key, item in value.items() if item is not None)
            return f"{{{', '.join(items)}}}"
        case list():
            return f"[{', '.join(map(_as_text, value))}]"
        case bool() | None:
            return json.dumps(value)
        case float():
            return f"{value:.4g}" if abs(value) < 1 else f"{value:.7g}"
    return str(value)


def _shortened(text: str) -> str:
    """Keeps both ends of a long value, since paths differ at one and lists at the other."""
    half = _LONGEST_VALUE // 2
    return text if len(text) <= _LONGEST_VALUE else f"{text[:half]}…{text[-half:]}"


def _defaults(config: dict[str, Any]) -> dict[str, Any]:
    """Returns the defaults of the config's sections. It does not import a user's algorithm."""
    sections: dict[str, Section] = {}
    for name in config.keys() & Config.model_fields.keys():
        if isinstance(config[name], dict):
            given = {"id": "any"} if name == "env" else {}
            kind: Any = Config.model_fields[name].annotation
            sections[name] = pydantic.TypeAdapter(kind).validate_python(given)
    with contextlib.suppress(KeyError, TypeError):
        sections["trainer"] = built_in_settings()[config["trainer"]["algorithm"]]()
    return {name: python_objects.to_plain(one.as_data(), {}) for name, one in sections.items()}
