"""Reads a checkpoint's `.index` file without TensorFlow, which a cluster's launcher must not load.

The file is an uncompressed LevelDB table. Each value is a protocol buffer, `BundleEntryProto`, that
says where a tensor lies in the data file.
"""

from collections.abc import Iterator
from io import BytesIO

_FOOTER_BYTES = 48
_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_OFFSET_FIELD, _SIZE_FIELD = 4, 5
_VARINT, _LENGTH_PREFIXED = 0, 2  # the only other wire type in an entry has four bytes


def data_size(index: bytes) -> int:
    """Returns the number of bytes that the data file must have.

    Raises:
        ValueError: the index is cut short or garbled.
    """
    if len(index) < _FOOTER_BYTES or not index.endswith(_MAGIC):
        raise ValueError("the index has no footer")
    footer = BytesIO(index[-_FOOTER_BYTES:])
    _block(index, footer)  # that of the table's metadata comes first
    blocks = (_block(index, BytesIO(handle)) for handle in _values(_block(index, footer)))
    entries = (_integer_fields(value) for block in blocks for value in _values(block))
    return max(entry.get(_OFFSET_FIELD, 0) + entry.get(_SIZE_FIELD, 0) for entry in entries)


def _block(index: bytes, handle: BytesIO) -> bytes:
    """Reads a block's offset and size from `handle`, and returns that block."""
    offset, size = _varint(handle), _varint(handle)
    return index[offset : offset + size]


def _values(block: bytes) -> Iterator[bytes]:
    """Yields the values of a block, which ends with its restart points and their count."""
    restarts = int.from_bytes(block[-4:], "little")
    entries = BytesIO(content := block[: -4 * (restarts + 1)])
    while entries.tell() < len(content):
        _shared_key_size, key_size, value_size = (_varint(entries) for _ in range(3))
        entries.read(key_size)
        yield entries.read(value_size)


def _integer_fields(message: bytes) -> dict[int, int]:
    fields, stream = {}, BytesIO(message)
    while stream.tell() < len(message):
        number, wire_type = divmod(_varint(stream), 8)
        if wire_type == _VARINT:
            fields[number] = _varint(stream)
        else:
            stream.read(_varint(stream) if wire_type == _LENGTH_PREFIXED else 4)
    return fields


def _varint(stream: BytesIO) -> int:
    value = 0
    for shift in range(0, 63, 7):
        if not (byte := stream.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise ValueError("the index holds an incomplete number")
