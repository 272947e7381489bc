"""A credential that keeps its tokens."""

import time
from typing import Any

from azure.core.credentials import AccessToken, TokenCredential

_SPARE_S = 300  # the SDK's own margin: it asks again for a token that expires sooner


class KeptTokens:
    """The SDK asks for a token for each job that it lists, and the credential of `az login` starts `az` each time."""

    def __init__(self, credential: TokenCredential) -> None:
        self._credential = credential
        self._tokens: dict[tuple[str | None, ...], AccessToken] = {}

    def get_token(self, *scopes: str, **options: Any) -> AccessToken:
        key = (*scopes, options.get("tenant_id"))
        token = self._tokens.get(key)
        if not token or options.get("claims") or token.expires_on < time.time() + _SPARE_S:
            token = self._tokens[key] = self._credential.get_token(*scopes, **options)
        return token
