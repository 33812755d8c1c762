"""Reads YAML as people type it, within limits on its size, and writes YAML that reads back."""

import re
from collections.abc import Collection
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from a3c.errors import InputError, as_input_error

MAX_BYTES = 256 * 1024
_MAX_DEPTH = 50

_INT, _FLOAT, _TEXT = (f"tag:yaml.org,2002:{kind}" for kind in ("int", "float", "str"))
# YAML 1.1 would read 7e-4 as text, 010 as eight and 09:30 as 570.
_NUMBERS = {
    _INT: re.compile(r"[-+]?([0-9][0-9_]*|0x[0-9a-fA-F]+)$"),
    _FLOAT: re.compile(
        r"[-+]?([0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)([eE][-+]?[0-9]+)?$"
        r"|[-+]?\.(inf|Inf|INF)$|\.(nan|NaN|NAN)$"
    ),
}
# As keys, these are names, such as the tickers ON and 0700. `true`, `false` and `null` are what we
# write for the keys True, False and None, so they keep their meaning.
_NAMES = re.compile(r"(?i:yes|no|on|off)|TRUE|FALSE|NULL|0[0-9]+")
_NULL = re.compile(r"null|Null|NULL|~|")


class _Loader(yaml.SafeLoader):
    """Reads numbers as YAML 1.2 does, and booleans as YAML 1.1 does."""

    yaml_implicit_resolvers = {
        first: [resolver for resolver in resolvers if resolver[0] not in _NUMBERS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def fetch_flow_collection_start(self, token_class: Any) -> None:
        if self.flow_level > _MAX_DEPTH:  # the scanner's time grows with the square of the depth
            raise RecursionError
        super().fetch_flow_collection_start(token_class)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Reads keys such as `ON` as text, and refuses duplicate keys."""
        mapping = super().compose_mapping_node(anchor)
        lines: dict[Any, int] = {}
        for index, (key, value) in enumerate(mapping.value):
            if not isinstance(key, yaml.ScalarNode) or key.tag.endswith(":merge"):
                continue
            if _NAMES.fullmatch(key.value):  # in a new node, since an alias may share the old one
                key = yaml.ScalarNode(_TEXT, key.value, key.start_mark)
                mapping.value[index] = key, value
            name = self.construct_object(key)  # since 1 and 1.0, say, are one key in Python
            if first := lines.get(name):
                problem = f"duplicate key {key.value}, first given on line {first}"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines[name] = key.start_mark.line + 1
        return mapping

    def construct_decimal(self, node: yaml.ScalarNode) -> int:
        digits = node.value.replace("_", "")
        return int(digits, 16 if "x" in digits else 10)


class _Dumper(yaml.SafeDumper):
    """Quotes any text that either YAML 1.1 or `_Loader` would read as a number."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Loader.add_constructor(_INT, _Loader.construct_decimal)
for _tag, _pattern in _NUMBERS.items():
    _Loader.add_implicit_resolver(_tag, _pattern, list("-+.0123456789"))
    _Dumper.add_implicit_resolver(_tag, _pattern, list("-+.0123456789"))


def read_yaml(path: Path, text_keys: Collection[str] = ()) -> Any:
    """Returns the content of a YAML file. Any problem is an `InputError`."""
    with as_input_error(f"cannot read {path}", OSError), path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    return parse_yaml(content, str(path), text_keys)


def parse_yaml(content: bytes | str, source: str, text_keys: Collection[str] = ()) -> Any:
    """Parses text, or bytes in UTF-8 or in UTF-16 with a byte-order mark. Errors name `source`.

    The values at the dotted `text_keys` stay as they were typed, unless they are null.
    """
    if len(content) > MAX_BYTES:
        raise InputError(f"{source} is larger than the limit of {MAX_BYTES // 1024} KiB")
    try:
        loader = _Loader(content)
        if (root := loader.get_single_node()) is None:
            return None
        if _expanded_size(root, {}) <= MAX_BYTES:
            return loader.construct_document(_keeping_text(root, text_keys))
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source} is not UTF-8 text (at byte {error.position})") from None
    except yaml.MarkedYAMLError as error:
        raise InputError(_explain(error, source)) from None
    except RecursionError:
        raise InputError(f"{source} is nested too deeply, or an alias contains itself") from None
    except (ValueError, LookupError, AttributeError) as error:  # such as the date 2024-02-31
        raise InputError(f"{source} has a value that cannot be read: {error}") from None
    raise InputError(f"{source}: its aliases expand past the limit of {MAX_BYTES // 1024} KiB")


def parse_value(text: str, key: str, text_keys: Collection[str]) -> Any:
    """Parses the value of `--set key=text`. It is YAML, except that it can hold no comment."""
    text, is_text = text.strip(), key in text_keys
    is_plain = not text.startswith(("'", '"', "[", "{")) and "\n" not in text
    if is_plain and not _NULL.fullmatch(text) and (is_text or re.search(r"(^|\s)#", text)):
        return text
    return parse_yaml(text, f"--set {key}", _within(key, text_keys))


def format_yaml(data: Any) -> str:
    """Returns text that both `parse_yaml` and `yaml.safe_load` read back as `data`."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def _keeping_text(node: yaml.Node, text_keys: Collection[str]) -> yaml.Node:
    """Returns a copy in which the scalars at those keys are text. "" is the node's own key."""
    if not text_keys or node.tag.endswith(":null"):
        return node
    if isinstance(node, yaml.MappingNode):
        pairs = [(k, _keeping_text(v, _within(str(k.value), text_keys))) for k, v in node.value]
        return yaml.MappingNode(node.tag, pairs, node.start_mark)
    if "" not in text_keys:
        return node
    if isinstance(node, yaml.SequenceNode):
        items = [_keeping_text(item, text_keys) for item in node.value]
        return yaml.SequenceNode(node.tag, items, node.start_mark)
    return yaml.ScalarNode(_TEXT, node.value, node.start_mark)


def _within(key: str, dotted_keys: Collection[str]) -> list[str]:
    """Returns the keys that are at or under `key`, relative to it."""
    return [name[len(key) + 1 :] for name in dotted_keys if f"{name}.".startswith(f"{key}.")]


def _expanded_size(node: yaml.Node, sizes: dict[yaml.Node, int], depth: int = 0) -> int:
    """Measures a node with its aliases expanded, without expanding them. `sizes` is a cache."""
    if depth > _MAX_DEPTH:
        raise RecursionError
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    if node not in sizes:
        children = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        sizes[node] = 1 + sum(_expanded_size(child, sizes, depth + 1) for child in children)
    return sizes[node]


def _explain(error: yaml.MarkedYAMLError, source: str) -> str:
    problem = ", ".join(filter(None, [error.context, error.problem]))
    if not (mark := error.problem_mark) or not mark.buffer:
        return f"{source}: {problem}"
    if mark.buffer[mark.pointer or 0] == "\t":
        problem = "YAML allows no tabs here; use spaces"
    elif "\N{NO-BREAK SPACE}" in mark.buffer:
        problem += " (the text has no-break spaces, which YAML does not take for spaces)"
    return f"{source}, line {mark.line + 1}: {problem}"
