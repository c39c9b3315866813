"""Files on a local or mounted disk."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from gabormark.data.storage.records import File, Forbidden, NotFound, StorageError

_ERRORS = {FileNotFoundError: NotFound, NotADirectoryError: NotFound, PermissionError: Forbidden}


@contextmanager
def explained(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = _ERRORS.get(type(error), StorageError)
        raise kind(f"Cannot {action} {path}: {error.strerror or error}.") from error


def read_bytes(path: str) -> bytes:
    with explained("read", path), io.FileIO(path) as file:
        return file.readall()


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


def list_folder(path: str) -> tuple[list[str], list[File]]:
    folders, files = [], []
    with explained("list", path), suppress(FileNotFoundError, NotADirectoryError), os.scandir(path) as scan:
        for entry in scan:
            if entry.is_dir():
                folders.append(entry.name)
            elif entry.is_file():
                with suppress(FileNotFoundError):  # It was deleted since the scan began.
                    files.append(File(entry.name, entry.stat().st_size, entry.stat().st_mtime))
    return sorted(folders), sorted(files)


def list_files(path: str, prefix: str = "", ancestors: tuple[Path, ...] = ()) -> Iterator[File]:
    real = Path(path).resolve()
    if real in ancestors:  # A link leads back to a folder that is being listed.
        return
    folders, files = list_folder(path)
    yield from (file._replace(name=prefix + file.name) for file in files)
    for folder in folders:
        yield from list_files(f"{path}/{folder}", f"{prefix}{folder}/", (*ancestors, real))


def zarr_store(path: str) -> Any:
    from zarr.storage import LocalStore

    return LocalStore(path)
