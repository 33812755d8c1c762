import os
from pathlib import Path

import pytest

from a3c.storage.files import replacing, write_atomically


def test_a_failed_write_keeps_the_old_file_and_leaves_no_draft():
    write_atomically(path := Path("video.gif"), b"old")
    with pytest.raises(ZeroDivisionError), replacing(path) as draft:
        assert draft.suffix == ".gif"
        draft.write_bytes(b"half")
        raise ZeroDivisionError
    assert (list(Path().iterdir()), path.read_bytes()) == ([path], b"old")


def test_a_directory_appears_whole_without_what_a_crash_left():
    with replacing(Path("model")) as draft:
        draft.mkdir()
    (draft / "stale").mkdir(parents=True)
    with replacing(Path("model")) as draft:
        draft.mkdir()
        (draft / "weights").write_text("new")
        assert not Path("model/weights").exists()
    assert sorted(map(str, Path().rglob("*"))) == ["model", "model/weights"]


@pytest.mark.parametrize("durable", [True, False])
def test_a_durable_write_flushes_the_file_before_the_rename_and_its_folder_after(
    durable, monkeypatch
):
    path, flushed = Path("file"), []
    monkeypatch.setattr(
        os, "fsync", lambda fd: flushed.append((os.fstat(fd).st_ino, path.exists()))
    )
    write_atomically(path, b"new", durable=durable)
    expected = [(path.stat().st_ino, False), (Path().stat().st_ino, True)]
    assert flushed == (expected if durable else [])
