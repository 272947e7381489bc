"""The flags of `bisect`."""

from argparse import ArgumentParser
from collections.abc import Callable


def add_bisect(parser: ArgumentParser, add_set: Callable[[ArgumentParser, str], None]) -> None:
    parser.add_argument("alert", metavar="ALERT", nargs="?", help="its id")
    add_set(parser, "change a key of the suite")
