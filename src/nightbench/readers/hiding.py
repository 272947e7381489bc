"""A file may quote a credential or a signed address, in a parameter or in a line that is refused."""

from nightbench.readers.rows import Reading
from nightbench.redaction import scrub, scrub_all
from nightbench.schemas.measurement import Rejection, Row

_FREE_TEXT = ("suite", "variant", "benchmark", "provider", "params", "device", "node", "source")


def hide_secrets(reading: Reading) -> Reading:
    texts = {row[column] or "" for column in _FREE_TEXT for row in reading.rows}
    texts |= {value for row in reading.rows for value in row["environment"].values()}
    if scrub(joined := "\n".join(texts)) != joined:  # one look at the distinct texts spares nearly every file
        reading.rows = list(map(_hidden, reading.rows))
    reading.rejected = [Rejection(_hidden(each.row), scrub(each.reason)) for each in reading.rejected]
    reading.notices = list(map(scrub, reading.notices))
    return reading


def _hidden(row: Row) -> Row:
    return {key: item if key == "run_id" else scrub_all(item) for key, item in row.items()}
