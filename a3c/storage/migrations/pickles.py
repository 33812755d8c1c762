"""Points a pickle at classes and functions that have moved, without running any of it."""

import io
import pickle
import pickletools
from collections.abc import Callable

Move = Callable[[str, str | None], tuple[str, str | None]]


def with_moves(content: bytes, move: Move) -> bytes:
    """Returns a pickle of protocol 4 or 5 with each reference replaced by `move(module, name)`.

    The name is None for a module that cloudpickle imports as a whole.
    """
    result = io.BytesIO()
    memo: dict[object, object] = {}
    pushed: list[object] = [None, None]  # for each operation, its text or its reference, if any
    operations = list(pickletools.genops(content))
    ends = [*(start for _, _, start in operations[1:]), len(content)]
    for (operation, argument, start), end in zip(operations, ends, strict=True):
        value = None
        match operation.name, *pushed[-2:]:
            case "FRAME", *_:
                continue  # frames are optional, and their lengths would be wrong
            case "MEMOIZE", _, last:
                memo[len(memo)] = last
                result.write(pickle.MEMOIZE)
                continue
            case "SHORT_BINUNICODE", *_:
                value = argument
            case "BINGET" | "LONG_BINGET", *_:
                value = memo[argument]
            case "STACK_GLOBAL", str(module), str(name):
                value = module, name
                result.write(_replacing(value, move(module, name)))
            case "TUPLE1", ("cloudpickle.cloudpickle", "subimport"), str(module):
                result.write(_replacing((module,), move(module, None)[:1]))
        pushed.append(value)
        result.write(content[start:end])
    return result.getvalue()


def _replacing(old: tuple[str, ...], new: tuple[str | None, ...]) -> bytes:
    """Returns the operations that replace these texts on top of the stack."""
    if old == new:
        return b""
    texts = (str(text).encode() for text in new)
    pushes = (pickle.SHORT_BINUNICODE + bytes([len(text)]) + text for text in texts)
    return pickle.POP * len(old) + b"".join(pushes)
