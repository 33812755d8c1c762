"""Keeps passwords, tokens and keys out of what a run stores, and puts them back when it is opened.

A stored config has `***` in place of each secret. The process that trained the run still knows the
real value, and any other takes it from an environment variable that is named after the key.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from a3c.errors import InputError

HIDDEN = "***"

_RANDOM = r"(?=.*[A-Za-z])(?=.*?(?=[A-Za-z]*\d)[A-Za-z\d]{12})[\w%+/=-]{16,}"  # unlike words
_REFERENCE = r"\$\{?\w+\}?|\S*\.(json|pem|txt|ya?ml|csv|parquet)"  # to a variable or a file
_SHORT = rf".{{0,5}}|{_REFERENCE}"
_WORD = (
    r"[A-Za-z]{0,8}|[A-Z\d]{2,6}[/-][A-Z]{2,5}|<.*>|\[.*\]"  # a coin, a pair, or of a vocabulary
)
# By the end of a name, the values that are no secret. The first name that fits decides.
_ORDINARY = {
    r"passw(or)?d|passphrase|(^|_)pwd|^db_pass": "",
    r"(api|access|secret|private|account|licen[sc]e)_?key": rf"\d{{0,5}}|{_REFERENCE}",
    r"(api|access|auth|bearer|bot|hf|refresh|secret|session)_?token": _SHORT,
    r"secret|credentials?|authorization|(^|_)auth|^pass|webhook(_url)?": _SHORT,
    r"token|cookies?": f"{_SHORT}|{_WORD}",
    r"(^|_)key": rf"(?!{_RANDOM}$).*",
}
_IN_A_QUERY = re.compile(r"(key|token|sig|signature|sas|pass)$")
_PATH = re.compile(r"[^\s;?:=]*/[^\s;?:]*")  # whose folders may be named as in `token=eth/`
_LOGINS = (
    re.compile(r"(https?://)[^\s/]+(?=@)"),  # where the user's name may be a token
    re.compile(r"(://[^\s:/\[]*:)(?!:|\d+[/\s])(\S+|[^\n@/]+)(?=@)"),
)
_ASSIGNMENT = re.compile(
    r"(?<![\w-])(?P<name>[\w-]+)( ?= ?|['\"]: |(?<=ation): )"
    r"(?P<value>'[^']*'|\"[^\"]*\"|(Bearer |Basic )?(?![\w+]+://)[^\s;&'\"?]+)"
)
_SAMPLE = "a1" * 8  # is a secret by every rule
_LEAST_LENGTH = 6  # of a secret that is also looked for on its own, in any text

_known: dict[tuple[Path | None, str], Any] = {}  # by run directory and dotted key


def without_secrets(value: Any) -> Any:
    """Returns text, or plain data of any depth, with `***` in place of each secret.

    A secret is the password or a token in a URL, or a value with a name such as `password` or
    `api_key`. All else is kept, such as a URL's host and user, since a run needs it.
    """
    return _changed(value, lambda leaf, _, name: _hide(leaf, name))


def for_showing(text: str) -> str:
    """Returns a message without secrets, even where it quotes a remembered one on its own."""
    for secret in list(_known.values()):
        if len(str(secret)) >= _LEAST_LENGTH and _hide(secret, "") == secret:
            text = text.replace(str(secret), HIDDEN)
    return _hide(text, "")


@contextlib.contextmanager
def hiding_secrets_of(config: Any) -> Iterator[None]:
    """Takes them out of any `InputError`, which may quote the user's own code."""
    remember(None, config)
    try:
        yield
    except InputError as error:
        error.args = (for_showing(str(error)),)
        raise


def remember(run_dir: Path | None, config: Any) -> None:
    """Keeps a config's secrets in memory, to hide them in messages and to open that run."""

    def note(leaf: Any, key: str, name: str) -> None:
        if _hide(leaf, name) != leaf:
            _known[run_dir and run_dir.resolve(), key] = leaf

    _changed(config, note)


def with_secrets(stored: Any, run_dir: Path, key: str = "") -> Any:
    """Returns a stored config, or its section `key`, with the secrets that can be found."""

    def restore(leaf: Any, key: str, name: str) -> Any:
        if not _is_hidden(leaf, name):
            return leaf
        found = os.environ.get(variable_for(key)), _known.get((run_dir.resolve(), key))
        # A secret for one host must not be sent to another.
        fitting = (one for one in found if one and _hide(one, name).rstrip("/") == leaf.rstrip("/"))
        return next(fitting, leaf)

    return _changed(stored, restore, key)


def hidden_values(config: Any, key: str = "") -> dict[str, str]:
    """Returns the values that lack their secrets, by dotted key."""
    found: dict[str, str] = {}

    def note(leaf: Any, key: str, name: str) -> None:
        if _is_hidden(leaf, name):
            found[key] = leaf

    _changed(config, note, key)
    return found


def check_none_hidden(config: Any, key: str = "") -> None:
    """Raises an `InputError` if a config, or its section `key`, still lacks a secret."""
    if hidden := hidden_values(config, key):
        raise InputError(
            f"a run does not store secrets, such as that in {' and '.join(hidden)}. "
            f"Set {advice_for(hidden)}"
        )


def advice_for(hidden: dict[str, str]) -> str:
    """Says which environment variables bring back these values, to follow the word "set"."""
    variables = " and ".join(f"{variable_for(key)}='{value}'" for key, value in hidden.items())
    return f"{variables} in the environment, with the secret in place of {HIDDEN}"


def variable_for(key: str) -> str:
    """Returns the name of the environment variable that holds the secret value of a dotted key."""
    return "A3C_LAB_" + re.sub(r"\W+", "_", key, flags=re.ASCII).upper()


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()


def _changed(
    value: Any, change: Callable[[Any, str, str], Any], key: str = "", name: str = ""
) -> Any:
    """Applies `change` to each text or whole number, with its dotted key and its nearest name."""
    if type(value) is dict:
        return {
            inner: _changed(
                item,
                change,
                f"{key}.{inner}".lstrip("."),
                name if inner == "python_tuple" else str(inner),
            )
            for inner, item in value.items()
        }
    if type(value) in (list, tuple):
        items = (_changed(item, change, f"{key}.{index}", name) for index, item in enumerate(value))
        return type(value)(items)
    return change(value, key, name) if type(value) in (str, int) else value


def _hide(value: Any, name: str) -> Any:
    if _is_secret(value, name):
        return HIDDEN
    if not isinstance(value, str) or _PATH.fullmatch(value):
        return value
    for login in _LOGINS:
        value = login.sub(rf"\1{HIDDEN}", value)
    return _ASSIGNMENT.sub(_hide_assigned, value)


def _hide_assigned(match: re.Match[str]) -> str:
    name, value = match["name"], match["value"].strip("'\"")
    is_in_query = match.string.endswith(("?", "&"), 0, match.start())
    is_signature = _IN_A_QUERY.search(name.lower()) and not re.fullmatch(_SHORT, value)
    if _is_secret(value, name) or (is_in_query and (is_signature or re.fullmatch(_RANDOM, value))):
        return match[0] if value == HIDDEN else match[0].removesuffix(match["value"]) + HIDDEN
    if value != match["value"]:  # in quotes, which may hold a URL or a connection string
        return match[0].replace(value, _hide(value, ""))
    return match[0]


def _is_secret(value: Any, name: str) -> bool:
    name = snake_case(name)
    for ending, ordinary in _ORDINARY.items():
        if re.search(f"({ending})$", name):
            may_be = isinstance(value, str) or not ordinary  # of numbers, only a password
            return may_be and not re.fullmatch(f"(?s){ordinary}", str(value))
    return False


def _is_hidden(value: Any, name: str) -> bool:
    """Tells the mark of a secret from other stars, such as the walls of a maze."""
    is_marked = isinstance(value, str) and HIDDEN in value
    return is_marked and _hide(value.replace(HIDDEN, _SAMPLE), name) == value
