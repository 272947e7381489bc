"""`report best`."""

import json
import logging
from argparse import Namespace

from nightbench.cli.output import print_table, say
from nightbench.errors import InputError
from nightbench.readers import Files
from nightbench.readers.found import Options
from nightbench.tabulating import best
from nightbench.tabulating.gathering import Omissions, file_rows, picked
from nightbench.tabulating.stored import stored_rows
from nightbench.writing import save

log = logging.getLogger(__name__)


def report(arguments: Namespace) -> int:
    omissions = Omissions()
    if arguments.paths:
        rows = picked(file_rows(Files(arguments.paths, Options("patrickstar")), omissions), arguments.where)
    else:
        rows = stored_rows(arguments.store, [*arguments.where, ("metric", best.METRIC)], samples=True)
    results = best.best_by_batch((row for row in rows if row["metric"] == best.METRIC), omissions)
    status = omissions.tell()
    if not results:
        raise InputError("no PatrickStar log has a step past its warm-up; name the folders with log.MODEL_gpu_N_...")
    files = best.files_of(results)
    for name, text in files.items():
        save(arguments.out / name, text.encode(errors="replace"))
    log.info("Saved %s in %s", ", ".join(files), arguments.out.absolute())
    if (counts := best.counts_of(results)) != list(best.USUAL_COUNTS):
        log.info("The CSVs' columns are for %s GPUs, in this order", ", ".join(map(str, counts)))
    if arguments.json:
        winners = best.best_by_model(results).values()
        for each in results:
            print(json.dumps(each._asdict() | {"is_best": each in winners}))
    else:
        header, lines = best.readable(results)
        say(best.TITLE)
        print_table(header, lines, numeric=header[1:])
    return status
