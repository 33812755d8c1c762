"""Defines the forms that an entry of `env.wrappers` may take."""

from collections.abc import Mapping
from typing import Any

from a3c import plugins

_FORMS = "should be module:Name, or {module:Name: {argument: value}}"


def split_wrapper(entry: Any) -> tuple[Any, dict[str, Any]]:
    """Returns an entry's class, function or "module:Name", and its arguments."""
    match entry:
        case Mapping() if len(entry) == 1:
            ((wrapper, arguments),) = entry.items()
        case (wrapper, arguments) if isinstance(entry, tuple):
            pass
        case _:
            wrapper, arguments = entry, None
    is_named = callable(wrapper) or (isinstance(wrapper, str) and plugins.is_reference(wrapper))
    arguments = {} if arguments is None else arguments
    if not (is_named and isinstance(arguments, Mapping)):
        raise ValueError(_FORMS)
    return wrapper, dict(arguments)


def check_wrapper(entry: Any) -> Any:
    """Returns an entry in the one form that a run stores, so that equal entries compare equal."""
    wrapper, arguments = split_wrapper(entry)
    if callable(wrapper):
        wrapper = plugins.reference_to(wrapper) or wrapper
    if not arguments:
        return wrapper
    # A stored mapping can have only plain keys, which a class from a notebook is not.
    return {wrapper: arguments} if isinstance(wrapper, str) else (wrapper, arguments)
