"""The flags of `compare` and `ab`."""

from argparse import ArgumentParser
from collections.abc import Callable


def add_compare(parser: ArgumentParser) -> None:
    parser.add_argument("base", metavar="BASE", help="a run, a tag or a file")
    parser.add_argument("head", metavar="HEAD", help="the same")


def add_ab(parser: ArgumentParser, add_suite: Callable[[ArgumentParser], None]) -> None:
    add_suite(parser)
