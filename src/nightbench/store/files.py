"""The store's folders, and writes that appear whole or not at all."""

import contextlib
import os
import posixpath
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from nightbench.errors import InputError
from nightbench.names import file_name


class StoreError(InputError):
    """The store is down, full or refusing."""


class Store:
    """Paths are relative to its root."""

    def __init__(self, url: str | None = None) -> None:
        url = url or os.environ.get("NIGHTBENCH_STORE") or "results"
        try:
            self.fs, self.root = url_to_fs(url)
        except (ValueError, ImportError) as error:
            raise StoreError(f"the store '{url}' cannot be opened: {error}") from None
        self.is_local = isinstance(self.fs, LocalFileSystem)

    def path(self, name: str) -> str:
        return posixpath.join(self.root, name).rstrip("/")

    def url(self, name: str = "") -> str:
        return self.path(name) if self.is_local else str(self.fs.unstrip_protocol(self.path(name)))

    def read(self, name: str) -> bytes | None:
        with self._reporting():
            return self.fs.cat_file(self.path(name)) if self.fs.exists(self.path(name)) else None

    def names_in(self, folder: str) -> list[str]:
        self.fs.invalidate_cache()
        with self._reporting():
            paths = self.fs.ls(self.path(folder), detail=False) if self.fs.exists(self.path(folder)) else []
        return sorted(f"{folder}/{posixpath.basename(path)}" for path in paths)

    def write(self, files: Mapping[str, bytes | Path], moves: Sequence[tuple[str, str]] = ()) -> None:
        """All is written aside first. Then `moves` are made and `files` put in place, in order, or undone."""
        staging = f"staging/{uuid.uuid4().hex}"  # a folder for each write would cost more than its files
        steps, made, leftovers = list(moves), [], list[str]()
        with self._reporting():
            try:
                self.fs.makedirs(self.path("staging"), exist_ok=True)
                for number, (name, content) in enumerate(files.items()):
                    leftovers.append(aside := f"{staging}.{number}")
                    if isinstance(content, Path):
                        self.fs.put_file(str(content), self.path(aside))
                    else:
                        self.fs.pipe_file(self.path(aside), content)
                    is_leaving = any(f"{name}/".startswith(f"{origin}/") for origin, _ in moves)
                    if not is_leaving and self.fs.exists(self.path(name)):
                        leftovers.append(f"{aside}.old")
                        self.fs.cp_file(self.path(name), self.path(f"{aside}.old"))
                    steps.append((aside, name))
                for origin, target in steps:
                    self._move(origin, target)
                    made.append((origin, target))
            except BaseException:
                for origin, target in reversed(made):
                    self._move(target, origin)
                    if self.fs.exists(self.path(f"{origin}.old")):
                        self._move(f"{origin}.old", target)
                raise
            finally:
                for name in leftovers:
                    with contextlib.suppress(OSError):
                        self.fs.rm_file(self.path(name))

    def remove(self, name: str) -> None:
        with self._reporting(), contextlib.suppress(FileNotFoundError):
            self.fs.rm_file(self.path(name))

    def _move(self, origin: str, target: str) -> None:
        self.fs.makedirs(posixpath.dirname(self.path(target)), exist_ok=True)
        self.fs.mv(self.path(origin), self.path(target), recursive=True)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"the store {self.url()} cannot be used: {error}; mend that and try again") from None


def run_folder(run_id: str) -> str:
    return f"runs/{file_name(run_id)}"
