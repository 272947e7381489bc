"""Hides credentials and signed addresses in text and in logs.

Rows' `params` pass through here too, where a false match would split a series. So every rule is narrow.
"""

import contextlib
import functools
import gzip
import json
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

MASK = "REDACTED"  # plain letters mean nothing to JSON, Markdown, a URL or a glob

_NOTED: dict[tuple[str, str], None] = {}
_LEAST_SECRET = 8  # characters; a shorter value would turn up in ordinary text
_BLOCK_BYTES = 2**20
_SNIFFED_BYTES = 8192

# No value holds a quote or a lone backslash, so JSON stays JSON.
_CHAR = rb"(?:[\w%+/=~-]|\.(?=[\w-])|\\/|\\u00(?:3d|2b))"
_IN_QUERY = rb"(?:(?<=[?&]%(name)s)|(?<=&amp;%(name)s)|(?<=\\u0026%(name)s)|(?<=%%26%(name)s)|(?<=%%3f%(name)s))"
_EQUALS = rb"(?:=|%3d|\\u003d)"
_SECRET = rb"(" + _CHAR + rb"+)"
_LONG_SECRET = rb"(" + _CHAR + rb"{16,})"
_THEN_QUOTED = rb"""(?:\\?["'] ?[:=,] ?b?\\?["']| ?[:=] ?(?:\\?["'])?)"""  # a key in quotes needs a value in quotes
_SCHEME = rb"(?:bearer|basic|token|negotiate|sharedkey(?:lite)?|aws) "
_URL_CHAR = rb"""[^\s/"'\\<>]"""

# They run on text in lower case, and each begins with a literal, which `re` finds many times faster than a choice.
_RULES = [
    re.compile(rule)
    for rule in (
        rb"sig(?:%s|nature%s)%s%s"
        % (_IN_QUERY % {b"name": b"sig"}, _IN_QUERY % {b"name": b"signature"}, _EQUALS, _SECRET),
        rb"sig(?:(?<!\wsig)=(?=[\w%+/=]{40})|nature=(?=[0-9a-f]{64}))" + _SECRET,  # a bare SAS; AWS's header
        rb"x-(?:amz|goog)-(?:signature|credential|security-token)(?:%s|%s)%s" % (_EQUALS, _THEN_QUOTED, _SECRET),
        rb"access(?:(?<=awsaccess)keyid|(?<=googleaccess)id|(?<=[?&]access)_token)=" + _SECRET,
        rb"token(?<=[?&]token)=" + _LONG_SECRET,
        rb"key(?:(?<=accountkey)|(?<=sharedaccesskey))=" + _SECRET,
        rb"key(?:(?<=secret_access_key)|(?<=account_key)|(?<=api[_-]key))" + _THEN_QUOTED + _LONG_SECRET,
        rb"""p(?:assword(?<=[;?&]password)|wd(?<=;pwd))=([^\s;&"'\\<>]+)""",
        rb"authorization%s(?:%s((?:%s|:){8,})|(?!aws4-)%s)" % (_THEN_QUOTED, _SCHEME, _CHAR, _LONG_SECRET),
        rb"bearer ((?=[a-z_.-]{0,20}\d)%s{8,}|%s{20,})" % (_CHAR, _CHAR),
        # Not a port, not an image's digest, and not `container@account`. An AWS key may hold a slash.
        rb":(?://|\\/\\/)((?!\[)(?:(?!:)%s){0,256}:(?!\d+[/,;?#])(?:%s{1,2048}|[\w+/%%]{40}))@(?!sha256:)"
        % (_URL_CHAR, _URL_CHAR),
        rb"://(?:(?<=https://)|(?<=http://))([\w-]{32,})@",
    )
]
# A job that prints its environment shows variables that this process may not have.
_ASSIGNMENT = re.compile(rb"_(?:TOKEN|SECRET|PASSWORD|KEY)=(%s{%d,})" % (_CHAR, _LEAST_SECRET))
_NAME_BEFORE = re.compile(rb"\w*\Z")
_OPEN_ESCAPE = re.compile(rb"(?<!\\)(?:\\\\)*(\\(?:u[0-9a-fA-F]{0,3})?)\Z")

_SECRET_WORDS = {"SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "PGPASSWORD", "APIKEY", "CREDENTIAL", "SAS"}
_SECRET_ENDING = re.compile(
    r"(?:^|_)(?:TOKEN|PAT|AUTH_STRING|ACCESS_KEY_ID|(?:API|ACCESS|ACCOUNT|PRIVATE|STORAGE)_KEY)$"
)
_DOUBTFUL_WORDS = {"TOKEN", "KEY", "CREDENTIALS", "PASS", "AUTH"}  # secret only with a value that looks random
_HARMLESS_WORDS = {"PUBLIC", "CACHE", "GPG", "BOS", "EOS", "PAD", "UNK", "SEP", "CLS", "MASK", "STOP"}
_HARMLESS_ENDINGS = {"FILE", "PATH", "DIR", "URL", "URI", "ENDPOINT", "NAME", "ID", "TYPE", "SOCK", "MODE", "ARN"}
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?![/~.])\S{16,}|\{.*\}", re.DOTALL)


def scrub(text: str) -> str:
    if len(text) < _LEAST_SECRET:
        return text
    data = text.encode(errors="surrogatepass")
    clean = _scrub(data, _own_secrets())
    return text if clean is data else clean.decode(errors="surrogatepass")


def note_variables(content: object, is_env: bool = False) -> None:
    """From now on, the secrets in any `env` of a suite or of its overrides are hidden like this process's own."""
    if isinstance(content, list):
        for item in content:
            note_variables(item)
    for key, value in content.items() if isinstance(content, dict) else ():
        *sections, name = str(key).split(".")
        if not isinstance(value, str):
            note_variables(value, name == "env")
        elif (is_env or sections[-1:] == ["env"]) and "${" not in value and _is_secret(name, value):
            _NOTED[name, value] = None


def scrub_all(value: Any) -> Any:
    """Each text in nested lists and mappings."""
    if isinstance(value, dict):
        return {key: scrub_all(item) for key, item in value.items()}
    if isinstance(value, list):
        return [scrub_all(item) for item in value]
    return scrub(value) if isinstance(value, str) else value


def scrubbed_copy(path: Path, scratch: Path) -> Path:
    """The file itself if it is binary or holds no secret; else a copy with its name and time, packed as it was."""
    secrets = _own_secrets()
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
    if all(_scrub(block, secrets) == block for block in _text_blocks(path, is_packed)):
        return path
    scratch.mkdir(parents=True, exist_ok=True)
    copy = Path(tempfile.mkdtemp(dir=scratch)) / path.name
    with gzip.GzipFile(copy, "wb", compresslevel=6, mtime=0) if is_packed else copy.open("wb") as output:
        for block in _text_blocks(path, is_packed):
            output.write(_scrub(block, secrets))
    shutil.copystat(path, copy)
    return copy


def _text_blocks(path: Path, is_packed: bool) -> Iterator[bytes]:
    """Cut where no secret is: at a line's end, if there is one. A binary file has no blocks."""
    with gzip.open(path) if is_packed else path.open("rb") as file:
        rest = b""
        for number, block in enumerate(_readable_blocks(file)):
            if number == 0 and b"\0" in block[:_SNIFFED_BYTES]:
                return
            rest += block
            if len(rest) >= _BLOCK_BYTES:
                cut = next((at + 1 for mark in b"\n\r, " if (at := rest.rfind(mark, -_BLOCK_BYTES)) >= 0), len(rest))
                yield rest[:cut]
                rest = rest[cut:]
        yield rest


def _readable_blocks(file: BufferedIOBase) -> Iterator[bytes]:
    """A job that was killed leaves its packed log cut short. `read` would drop the last part that it unpacked."""
    with contextlib.suppress(EOFError, zlib.error, gzip.BadGzipFile):
        while block := file.read1(_BLOCK_BYTES):
            yield block


def _scrub(data: bytes, secrets: tuple[bytes, ...]) -> bytes:
    spans = _spans(data)
    for secret in secrets:
        if secret in data:
            spans += [(_before_escape(data, hit.start()), hit.end()) for hit in re.finditer(re.escape(secret), data)]
    if not spans:
        return data
    parts, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            parts += [data[done:start], MASK.encode()]
        done = max(done, end)
    return b"".join([*parts, data[done:]])


def _spans(data: bytes) -> list[tuple[int, int]]:
    lower = data.lower()
    if not (b"=" in data or b":" in data or b"%" in data or b"\\" in data or b"bearer" in lower or b"'," in data):
        return []
    spans = [hit.span(hit.lastindex or 0) for rule in _RULES if rule.search(lower) for hit in rule.finditer(lower)]
    for hit in _ASSIGNMENT.finditer(data):
        name = _NAME_BEFORE.findall(data[max(0, hit.start() - 64) : hit.start(1) - 1])[0]
        if _is_secret(name.decode(), hit[1].decode()):
            spans.append(hit.span(1))
    return spans


def _before_escape(data: bytes, start: int) -> int:
    """A value that begins with `n` also matches inside JSON's `\\n`, whose backslash must then go with it."""
    escape = _OPEN_ESCAPE.search(data, max(0, start - 64), start)
    return escape.start(1) if escape else start


def _own_secrets() -> tuple[bytes, ...]:
    # Decoding the whole environment would cost ten times the rest of a call, so its raw form is the cache's key.
    return _secrets_of((*getattr(os.environ, "_data", os.environ).items(), *_NOTED))


@functools.lru_cache(maxsize=1)
def _secrets_of(variables: tuple[tuple[bytes | str, bytes | str], ...]) -> tuple[bytes, ...]:
    """Each secret as it is, and as JSON and URLs spell it."""
    values = set()
    for name, value in ((os.fsdecode(name), os.fsdecode(value).strip()) for name, value in variables):
        is_secret = _is_secret(name, value)
        if is_secret:
            values |= {value, *(line.strip() for line in value.splitlines() if _RANDOM.fullmatch(line.strip()))}
        if is_secret or name.upper().endswith("CONNECTION_STRING"):  # its key may be printed alone
            data = os.fsencode(value)
            values |= {unquote(os.fsdecode(data[start:end])) for start, end in _spans(data)}
    return tuple(
        {
            os.fsencode(form)
            for value in values
            if _could_be_secret(value)
            for form in (value, json.dumps(value)[1:-1], quote(os.fsencode(value), safe=""), quote(os.fsencode(value)))
        }
    )


def _is_secret(name: str, value: str) -> bool:
    words = re.findall(r"[A-Z0-9]+", name.upper())
    if not words or not _could_be_secret(value):
        return False
    if _SECRET_ENDING.search("_".join(words)):
        return not _HARMLESS_WORDS.intersection(words[-2:])
    if words[-1] in _HARMLESS_ENDINGS:
        return False
    if _SECRET_WORDS.intersection(words):
        return True
    return bool(_DOUBTFUL_WORDS.intersection(words) and _HARMLESS_WORDS.isdisjoint(words) and _RANDOM.fullmatch(value))


def _could_be_secret(value: str) -> bool:
    try:
        float(value)
    except ValueError:
        return len(value) >= _LEAST_SECRET
    return False
