"""File locks that a child process can inherit. The kernel frees one when its last holder dies."""

import contextlib
import fcntl
from pathlib import Path
from typing import BinaryIO


def acquire(path: Path, *, wait: bool = True) -> BinaryIO:
    """Held until the file is closed here and in every child that was given it."""
    with contextlib.suppress(PermissionError):  # another user's lock file needs only to be read
        path.touch(mode=0o644)
    file = path.open("rb")
    try:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BaseException:
        file.close()
        raise
    return file


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
