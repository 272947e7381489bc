"""Local files that appear whole or not at all."""

import contextlib
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from nightbench.errors import InputError


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    target = path.resolve()  # a link stays a link
    aside = target.with_name(f".{uuid.uuid4().hex}.part")
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with aside.open("wb") as file:
            yield file
        aside.replace(target)
    finally:
        aside.unlink(missing_ok=True)


def save(path: Path, content: bytes) -> None:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: not a plain file; give a file's name")
        with whole_file(path) as file:
            file.write(content)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}; give another path") from None
