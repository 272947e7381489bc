"""Flags, and kinds of value, that several commands take."""

import argparse


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form NAME=VALUE")
    return name.strip(), value


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def add_where(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--where",
        metavar="FIELD=PATTERN",
        type=pair,
        action="append",
        default=[],
        help="the whole value, or a regular expression for it; params.M=4096 works",
    )


def reference(text: str) -> str:
    """An unset variable in CI must not turn a gate on the checkout."""
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty; name a commit, or leave the flag out")
    return text.strip()
