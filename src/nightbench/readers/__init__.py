"""Files -> measurements."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nightbench.readers.files import Files, passed_over, read_file

__all__ = ["Files", "passed_over", "read_file"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a command that reads one table does not wait for every format's libraries.
    if name in __all__:
        from nightbench.readers import files

        return getattr(files, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
