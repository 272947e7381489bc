"""The reports and their flags."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nightbench.cli.shared_arguments import add_where, names
from nightbench.experiments.location import VARIABLES

_MOST_JOBS = 256


def add_reports(parser: argparse.ArgumentParser, add_shared: Callable[[argparse.ArgumentParser], None]) -> None:
    reports = parser.add_subparsers(dest="report", required=True, metavar="REPORT")

    def report(name: str, summary: str) -> argparse.ArgumentParser:
        added = reports.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(module=f"report_{name}")
        add_shared(added)
        return added

    _add_tagged(report("tagged", "Intel's report CSV, from a benchmark's CSV or from the store"))
    _add_azureml(report("azureml", "an Azure ML experiment's Mask R-CNN runs, as a CSV and a scaling chart"))


def _flag(parser: argparse._ActionsContainer, name: str, **settings: Any) -> None:
    """The originals spell their flags with `_`, and our other commands with `-`."""
    parser.add_argument(*dict.fromkeys([name, name.replace("_", "-")]), **settings)


def _add_tagged(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", nargs="?", help="a benchmark's CSV or its folder; none: the store")
    parser.add_argument("target", metavar="TARGET", type=Path, help="a CSV, or a name that ends in .parquet")
    _flag(parser, "--param_cols", metavar="A,B", type=names, default=[], help="the parameters, in their order")
    _flag(parser, "--benchmark", metavar="NAME", help="for the column benchmark")
    _flag(parser, "--compiler", metavar="NAME", help="for the column compiler, such as triton")
    _flag(parser, "--tflops_col", metavar="COLUMN", help="the one in TFLOP/s")
    _flag(parser, "--hbm_col", metavar="COLUMN", help="the one in GB/s")
    _flag(parser, "--tag", help="for the column tag (default: empty)")
    _flag(parser, "--mask", action="store_true", help="the last parameter also gets the column MASK")
    _flag(parser, "--spread", action="store_true", help="add the source's min, max and CV as last columns")
    add_where(parser)


def _add_azureml(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("savefile", metavar="SAVEFILE", type=Path, help="the CSV")
    parser.add_argument("--use-cached", action="store_true", help="if SAVEFILE exists, read it and do not ask Azure")
    parser.add_argument("--fig-file", metavar="F", type=Path, help="the chart (default: SAVEFILE, ending in .png)")
    parser.add_argument("--gpus-per-node", metavar="N", type=_whole(1, 10**6), default=8, help="default: 8")
    parser.add_argument(
        "--min-iter",
        metavar="N",
        type=_whole(0, 10**9),
        default=1000,
        help="runs of fewer iterations are saved, but not shown or charted (default: 1000)",
    )

    where = parser.add_argument_group("the experiment")
    for name, variables in VARIABLES.items():
        default = ", else ".join(variables if name == "experiment" else (*variables, "config.json"))
        metavar = "ID" if name == "subscription" else "NAME"
        where.add_argument(f"--{name.replace('_', '-')}", metavar=metavar, help=f"default: {default}")
    where.add_argument("--config", metavar="FILE", type=Path, help="Azure's config.json (default: the nearest)")

    logs = parser.add_argument_group("downloads")
    logs.add_argument("--jobs", metavar="N", type=_whole(1, _MOST_JOBS), default=16, help="at once (default: 16)")
    logs.add_argument(
        "--timeout", metavar="SECONDS", type=_seconds, default=30, help="of silence, for a request (default: 30)"
    )
    logs.add_argument("--cache-dir", metavar="DIR", type=Path, help="default: ~/.cache/nightbench/azureml")

    storing = parser.add_argument_group("storing")
    storing.add_argument("--ingest", action="store_true", help="also put the runs into the store")
    storing.add_argument("--tag", help="whose history they join (default: manual)")
    storing.add_argument("--device", metavar="NAME", help="their device (default: the tag vmtype)")
    storing.add_argument("--replace", action="store_true", help="take out what another --tag or --device stored")


def _whole(least: int, most: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from {least} to {most:,}")
        return int(text)

    return whole_number


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 86_400:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds above 0, up to a day")
    return seconds
