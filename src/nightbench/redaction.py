"""Keeps credentials and signed addresses out of what is shown or stored."""

import re

MASK = "[hidden]"
_SIGNATURE = re.compile(r"(?<=[?&]sig=)[^&\s\"'\\]+")


def scrub(text: str) -> str:
    return _SIGNATURE.sub(MASK, text)
