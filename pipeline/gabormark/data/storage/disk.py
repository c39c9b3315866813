"""Files on a local or mounted disk."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from gabormark.data.storage.records import File, Forbidden, NotFound, StorageError


def _explain(error: OSError, action: str, path: str) -> StorageError:
    kinds = {FileNotFoundError: NotFound, NotADirectoryError: NotFound, PermissionError: Forbidden}
    return kinds.get(type(error), StorageError)(f"Cannot {action} {path}: {error.strerror or error}.")


@contextmanager
def explained(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _explain(error, action, path) from error


def read_bytes(path: str) -> bytes:
    # This is on the path of every frame, where pathlib and a context manager would show.
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.readall()
    except OSError as error:
        raise _explain(error, "read", path) from error


def open_file(path: str) -> BinaryIO:
    with explained("read", path):
        return Path(path).open("rb")


@contextmanager
def _written_beside(path: str, data: bytes) -> Iterator[Path]:
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)
    _sync_folder(target.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_bytes(path: str, data: bytes) -> None:
    with explained("write", path), _written_beside(path, data) as temporary:
        temporary.replace(path)


def create(path: str, data: bytes) -> bool:
    with explained("write", path), _written_beside(path, data) as temporary:
        try:
            os.link(temporary, path)
        except FileExistsError:
            return False
    return True


def move(source: str, target: str) -> None:
    with explained("move", source):
        Path(source).stat()  # a missing source must not leave an empty folder at the target
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        Path(source).replace(target)
        _sync_folder(Path(target).parent)


def delete(path: str) -> None:
    with explained("delete", path):
        Path(path).unlink(missing_ok=True)


def delete_folder(path: str) -> None:
    with explained("delete", path), suppress(FileNotFoundError):
        shutil.rmtree(path)


def exists(path: str) -> bool:
    with explained("read", path):
        return Path(path).exists()


def describe(path: str) -> File:
    with explained("read", path):
        if Path(path).is_dir():
            raise NotFound(f"Cannot read {path}: it is a folder.")
        facts = Path(path).stat()
    return File(Path(path).name, facts.st_size, facts.st_mtime)


def _scan(path: str, prefix: str, folders: list[str]) -> Iterator[File]:
    """Stream one folder's files, and add its folders to `folders`."""
    with explained("list", path), suppress(FileNotFoundError, NotADirectoryError), os.scandir(path) as scan:
        for entry in scan:
            if entry.is_dir():
                folders.append(entry.name)
            elif entry.is_file():
                try:
                    facts = entry.stat()
                except FileNotFoundError:
                    continue
                yield File(prefix + entry.name, facts.st_size, facts.st_mtime)


def list_folder(path: str) -> tuple[list[str], list[File]]:
    folders: list[str] = []
    files = sorted(_scan(path, "", folders))
    return sorted(folders), files


def list_files(path: str, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[File]:
    real = Path(path).resolve()
    if real in above:  # a link back to a folder that is being listed
        return
    folders: list[str] = []
    yield from _scan(path, prefix, folders)
    for folder in sorted(folders):
        yield from list_files(f"{path}/{folder}", f"{prefix}{folder}/", (*above, real))


def zarr_store(path: str) -> Any:
    from zarr.storage import LocalStore

    return LocalStore(path)
