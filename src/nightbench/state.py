"""This machine's own files: work folders, locks and claims."""

from pathlib import Path

from platformdirs import user_state_path

from nightbench.errors import InputError


def state_folder(name: str = "") -> Path:
    folder = user_state_path("nightbench") / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be made: {error.strerror}; set XDG_STATE_HOME to another place") from None
    return folder
