"""The reports and their flags."""

import argparse
from collections.abc import Callable


def add_reports(parser: argparse.ArgumentParser, add_shared: Callable[[argparse.ArgumentParser], None]) -> None:
    parser.add_subparsers(dest="report", required=True, metavar="REPORT")
