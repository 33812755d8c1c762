"""Reads and writes a run's mirror, which is a copy of its directory at an fsspec URL."""

import contextlib
import hashlib
import json
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from a3c.errors import InputError
from a3c.storage import checkpoints
from a3c.storage.best import RECORD_FILE
from a3c.storage.checkpoints import CHECKSUMS, PARTS, checkpoint_path, file_of
from a3c.storage.files import write_atomically
from a3c.storage.secrets import for_showing, remember, without_secrets
from launcher.config.schema import is_url

META = "meta.json"
# A listing comes from the network, so only these names are ever fetched.
REPLACED = re.compile(
    r"(config|defaults|model|launches)\.yaml|(meta|summary|training|sweep|test|evaluated|attributes)\.json|objects\.pkl|data-[\w-]+\.csv"
)
OUTDATED_BY_TRAINING = {"summary.json", "test.json", RECORD_FILE}  # the run may delete these
APPENDED = re.compile(
    r"(metrics|episodes)\.jsonl|train\.log|(worker_\d+|evaluator)/events\.out\.[\w.-]+"
)
_FOLDERS = ("best", "checkpoints", "")  # the last if the URL is that of one of the others
_MARKER = re.compile(rf"(?:(checkpoints|best)/)?model\.ckpt-(\d+)\.{CHECKSUMS}")


class Mirror:
    """Gives access to the files of a mirror, by their paths within the run directory.

    A checkpoint's checksums are uploaded last and deleted first, so they mark it as complete.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self.name = without_secrets(url)  # for messages
        self._connection: tuple[Any, str] | None = None  # the file system, and the path in it
        try:
            import fsspec

            for link in url.split("::"):
                fsspec.get_filesystem_class(fsspec.core.split_protocol(link)[0])
        except ImportError as error:
            hint = "install the `mirror` extra" if error.name == "fsspec" else error
            raise InputError(f"cannot open {self.name}: {hint}") from None
        except ValueError as error:
            raise InputError(f"cannot open {self.name}: {reason_for(error)}") from None

    def names(self) -> set[str]:
        """Returns the names of all its files. Only a folder that does not exist counts as empty."""
        try:
            self._files.invalidate_cache()
            return set(self._list(""))
        except Exception:
            self._connection = None  # SFTP and FTP do not connect again by themselves
            raise

    def read(self, name: str) -> bytes:
        return self._files.cat_file(f"{self._root}/{name}")

    def write(self, name: str, content: bytes) -> None:
        path = f"{self._root}/{name}"
        if self._files.async_impl:  # an object store, whose writes are atomic
            self._files.pipe_file(path, content)
            return
        self._files.makedirs(str(PurePosixPath(path).parent), exist_ok=True)
        self._files.pipe_file(f"{path}.draft", content)
        self._files.mv(f"{path}.draft", path)

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._files.rm_file(f"{self._root}/{name}")

    def holds_run(self, directory: Path, names: set[str]) -> bool:
        """Returns whether this mirror, whose files are `names`, holds the run in `directory`."""
        local = directory / META
        return META in names and _run_id(self.read(META)) == _run_id(local.read_bytes())

    def fetch(self, names: set[str], directory: Path, *, with_logs: bool) -> None:
        """Downloads the small files and the newest undamaged checkpoints.

        With `with_logs`, it also downloads the logs and the TensorBoard events.
        """
        self.fetch_description(names, directory)
        for name in filter(APPENDED.fullmatch, names if with_logs else ()):
            _merge(directory / name, self.read(name))
        for folder in _FOLDERS:
            steps = complete_steps(names, folder)
            is_found = any(self._fetch_checkpoint(folder, s, directory) for s in steps[::-1])
            if steps and not is_found and folder != "best":
                raise InputError(f"every checkpoint in {self.name.rstrip('/')}/{folder} is damaged")

    def fetch_description(self, names: set[str], directory: Path) -> None:
        """Downloads the small files, which describe the run."""
        directory.mkdir(parents=True, exist_ok=True)
        for name in OUTDATED_BY_TRAINING - names:
            (directory / name).unlink(missing_ok=True)
        for name in sorted(filter(REPLACED.fullmatch, names), key=lambda name: name != META):
            write_atomically(directory / name, self.read(name))

    @property
    def _files(self) -> Any:
        return self._connect()[0]

    @property
    def _root(self) -> str:
        return self._connect()[1].rstrip("/")

    def _connect(self) -> tuple[Any, str]:
        """Connects on first use, so that a host which is down is an outage and not bad input."""
        import fsspec

        if self._connection is None:
            with _checking_ssh_host(self._url) as options:
                self._connection = fsspec.url_to_fs(self._url, skip_instance_cache=True, **options)
        return self._connection

    def _list(self, folder: str) -> Iterator[str]:
        """Yields the files under a folder. fsspec's `find` would skip what it cannot list."""
        path = f"{self._root}/{folder}".rstrip("/")
        try:
            entries = self._files.ls(path or "/", detail=True)
        except FileNotFoundError:
            return
        for entry in entries:
            name = PurePosixPath(entry["name"]).name
            is_itself = entry["name"].strip("/") == path.strip("/")
            if is_itself or name == "lost+found":  # which only root can list
                continue
            if entry["type"] == "directory":
                yield from self._list(f"{folder}{name}/")
            else:
                yield folder + name

    def _fetch_checkpoint(self, folder: str, step: int, directory: Path) -> bool:
        remote, local = (checkpoint_path(base / folder, step) for base in (Path(), directory))
        try:
            expected = self.read(file_of(remote, CHECKSUMS).as_posix())
            if checkpoints.find_damage(local) or checkpoints.checksums_of(local) != expected:
                with checkpoints.adding_checkpoint(local.parent, step) as draft:
                    for suffix in PARTS:
                        content = self.read(file_of(remote, suffix).as_posix())
                        file_of(draft, suffix).write_bytes(content)
                    if checkpoints.checksums_of(draft) != expected:
                        raise FileNotFoundError
        except FileNotFoundError:
            warnings.warn(f"{remote} in {self.name} is damaged, and was passed over", stacklevel=1)
            return False
        if folder == "best":  # it keeps one checkpoint, whatever its step
            for other in set(checkpoints.saved_steps(local.parent)) - {step}:
                checkpoints.delete_checkpoint(checkpoint_path(local.parent, other))
        return True


def complete_steps(names: set[str], folder: str) -> list[int]:
    """Returns the steps of the checkpoints in `folder` that were uploaded whole, ascending."""
    markers = filter(None, map(_MARKER.fullmatch, names))
    return sorted(int(marker[2]) for marker in markers if (marker[1] or "") == folder)


def as_local(
    location: str | os.PathLike[str], *, to_resume: bool = False, with_logs: bool = False
) -> Path:
    """Returns a local path. What is at a URL is first copied to a folder under runs/mirrored."""
    if not is_url(location):
        return Path(location)
    mirror = Mirror(url := str(location).rstrip("/"))
    try:
        if not (names := mirror.names()):
            raise InputError(f"there is nothing at {mirror.name}")
        identity = mirror.name.encode() + (mirror.read(META) if META in names else b"")
        name = re.sub(r"[^\w.-]", "-", mirror.name.partition("?")[0].rpartition("/")[2])
        copy = Path("runs/mirrored", f"{name}-{hashlib.sha256(identity).hexdigest()[:8]}")
        if to_resume:  # in a folder of its own, which the launcher brings up to date from then on
            copy = copy.with_name(f"{copy.name}-resumed")
            remember(copy, {"run": {"mirror": url}})
        else:
            _drop_other_checkpoints(copy, names)
        if not (to_resume and checkpoints.saved_steps(copy / "checkpoints")):
            mirror.fetch(names, copy, with_logs=with_logs or to_resume)
    except InputError:
        raise
    except Exception as error:  # each file system has errors of its own
        raise InputError(f"cannot copy {mirror.name}: {reason_for(error)}") from None
    return copy.absolute()


def reason_for(error: Exception) -> str:
    """Returns a file system's error in one line, without the secrets of any URL that it quotes."""
    return for_showing(f"{type(error).__name__}: {error}").partition("\n")[0].removesuffix(": ")


@contextlib.contextmanager
def _checking_ssh_host(url: str) -> Iterator[dict[str, Any]]:
    """Yields the options with which an SFTP host's key is checked, or none for another URL."""
    if not (link := re.search(r"(?:^|::)((sftp|ssh)://.*)", url)):
        yield {}
        return
    from launcher.runs.sftp import KnownHost

    parts = urlsplit(link[1])
    with KnownHost(parts.hostname or "", parts.port).connecting() as options:
        yield {link[2]: options}


def _drop_other_checkpoints(copy: Path, names: set[str]) -> None:
    """Deletes those of an earlier download that the mirror no longer has."""
    for folder in _FOLDERS:
        for step in set(checkpoints.saved_steps(copy / folder)) - {*complete_steps(names, folder)}:
            checkpoints.delete_checkpoint(checkpoint_path(copy / folder, step))


def _merge(path: Path, mirrored: bytes) -> None:
    """Updates a log from its mirror, and keeps the lines that only the local file has.

    It writes in place, since the log is already open.
    """
    path.parent.mkdir(exist_ok=True)
    local = path.read_bytes() if path.exists() else b""
    if local.startswith(mirrored):
        return
    # Episodes that only this machine has were played by weights that the mirror's replace.
    if not mirrored.startswith(local) and path.name != "episodes.jsonl":
        known = set(mirrored.splitlines())
        own = [line for line in local.splitlines() if line not in known]
        mirrored = b"\n".join([*mirrored.splitlines(), *own, b""])
    path.write_bytes(mirrored)


def _run_id(meta: bytes) -> Any:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        return json.loads(meta)["run_id"]
    return None
