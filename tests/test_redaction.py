import gzip
import json
import os
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightbench import redaction
from nightbench.redaction import MASK, scrub, scrubbed_copy

KEY = "Zm9v9YmFy7c2VjcmV0Kq81LmNoPqRsTuVwXyZ012"
SIGNED = f"https://a.blob.example/c/log.txt?sv=2024-05-04&sig={KEY}&sp=r"
SECRETS = [
    "https://a.blob.example/c/log.txt?sv=2024-05-04&sig={}&sp=r",
    "https://a.example/x?sv=1&amp;sig={}: no such file",
    "https://a.example/x?sv=1\\u0026sig={}",
    "next=https%3A%2F%2Fa.example%2Fx%3Fsig%3D{}",
    "sig={}&sv=1",
    "https://b.example/k?AWSAccessKeyId={}&Signature={}&Expires=1",
    "https://b.example/k?X-Amz-Credential={}&X-Amz-Security-Token={}&X-Amz-Signature={}.",
    "https://g.example/k?X-Goog-Signature={}",
    "postgresql://{}@db/x",
    "https://{}@git.example/x.git",
    "AccountName=a;AccountKey={};EndpointSuffix=example",
    "Server=db;Pwd={};",
    "Authorization: Bearer {}",
    "{{'Authorization': 'SharedKey {}'}}",
    '{{"authorization": "{}"}}',
    "curl -H 'X: bearer {}'",
    "aws_secret_access_key = {}",
    "HOME=/root HF_TOKEN={} MAX_TOKENS=100000000",
]
ORDINARY = [
    '{"M": 4096, "authorization": 12345678901234567890, "sig": "fp16"}',
    "sigma=0.5 sig=3 signature=*fp32,*fp32,i32 key=autotune_config_12",
    "abfs://results@account.dfs.example/night ssh://git@host/x",
    "http://127.0.0.1:4200/runs/me@example.org http://host:80,me@example.org",
    "docker://ubuntu:22.04@sha256:0123abcd",
    "Authorization: failed. Bearer authentication is needed",
    "PWD=/home/me/bench EOS_TOKEN=endoftext CACHE_KEY=0123456789abcdef0123",
    "İ µs \udcff \r\n",
]


def filled(template):
    return template.format(*[f"me:p@{KEY}" if template.startswith("postgres") else KEY] * 3)


@pytest.mark.parametrize("template", SECRETS)
def test_only_the_secret_is_hidden(template):
    assert scrub(filled(template)) == template.format(MASK, MASK, MASK)


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_left_as_it_is(text):
    assert scrub(text) == text


@pytest.mark.parametrize(
    ("name", "value", "is_hidden"),
    [
        ("AWS_SECRET_ACCESS_KEY", "/k+9 with a space", True),
        ("HF_TOKEN", "hf_abcdefgh", True),
        ("db_password", 'a"quote\\and-µ', True),
        ("PREFECT_API_KEY", "pnu_abcdefgh", True),
        ("SERVICE_KEY", KEY, True),
        ("TOKENIZER", "bert-base-uncased", False),
        ("MAX_TOKENS", "unlimited", False),
        ("TOKEN_MIXER", "attention", False),
        ("EOS_TOKEN", "<|endoftext|>", False),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "/var/run/secrets/token1", False),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/keys/project-12.json", False),
        ("CACHE_KEY", KEY, False),
        ("MY_SECRET", "float16", False),
        ("MY_TOKEN", "1048576000", False),
    ],
)
def test_a_variable_is_hidden_by_the_words_of_its_name(monkeypatch, name, value, is_hidden):
    assert scrub(f"saw {value}") == f"saw {value}"
    monkeypatch.setenv(name, value)
    shown = MASK if is_hidden else value
    assert scrub(f"saw {value}") == f"saw {shown}"
    assert json.loads(scrub(json.dumps([value]))) == [shown]
    assert scrub(quote(value)) == quote(shown)


def test_a_connection_strings_key_is_hidden_alone_too(monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", f"AccountName=benchmarks;AccountKey={KEY}")
    assert scrub(f"benchmarks refused {KEY}") == f"benchmarks refused {MASK}"


PIECES = st.sampled_from([*map(filled, SECRETS), *ORDINARY, *"\"\\'\n:@&= ", "?sig=", "://", "ight-owl-7"])
TEXTS = st.lists(PIECES | st.text(max_size=3), max_size=6).map("".join)


@given(st.dictionaries(TEXTS | st.just("Authorization"), TEXTS | st.integers() | st.none(), max_size=3))
def test_json_stays_json_and_a_second_pass_changes_nothing(document):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MY_PASSWORD", "night-owl-7")
        once = scrub(json.dumps(document))
        assert isinstance(json.loads(once), dict)
        assert scrub(once) == once


@pytest.mark.parametrize(
    "content",
    [b"", b"plain \xff\r\n", b"\x89PNG\0" + SIGNED.encode(), gzip.compress(b"plain", mtime=0), b"\x1f\x8bbroken"],
)
def test_a_clean_or_binary_file_is_not_copied(tmp_path, content):
    (path := tmp_path / "log").write_bytes(content)
    assert scrubbed_copy(path, tmp_path / "scratch") == path


@pytest.mark.parametrize("ending", [b"\n", b"\r", b" "])
@pytest.mark.parametrize(("pack", "unpack"), [(bytes, bytes), (gzip.compress, gzip.decompress)])
def test_a_copy_differs_only_in_its_secrets_wherever_blocks_end(tmp_path, monkeypatch, ending, pack, unpack):
    monkeypatch.setattr(redaction, "_BLOCK_BYTES", 256)
    content = b"".join(b"\xff" * number + SIGNED.encode() + ending for number in range(100))
    (path := tmp_path / "log").write_bytes(pack(content))
    os.utime(path, (5, 5))
    copy = scrubbed_copy(path, tmp_path / "scratch")
    assert unpack(copy.read_bytes()) == content.replace(KEY.encode(), MASK.encode())
    assert (copy.name, copy.stat().st_mtime, unpack(path.read_bytes())) == ("log", 5, content)


def test_a_packed_log_that_was_cut_short_is_scrubbed_as_far_as_it_goes(tmp_path):
    (path := tmp_path / "log.gz").write_bytes(gzip.compress(f"{SIGNED}\n".encode())[:-8])
    assert gzip.decompress(scrubbed_copy(path, tmp_path).read_bytes()).decode() == f"{scrub(SIGNED)}\n"
