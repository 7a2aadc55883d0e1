"""Keeps a credential's tokens. The Azure CLI's credential keeps none, and starts `az` for each call."""

import threading
import time
from typing import Any

from azure.core.credentials import AccessToken, TokenCredential

# The SDK's own policy asks for a new token this long before the old one ends.
_MARGIN_SECONDS = 300


class TokenCache:
    def __init__(self, credential: TokenCredential) -> None:
        self._credential, self._lock = credential, threading.Lock()
        self._tokens: dict[tuple[object, ...], AccessToken] = {}

    def get_token(self, *scopes: str, **options: Any) -> AccessToken:
        key = (*scopes, options.get("tenant_id"))
        with self._lock:
            held = self._tokens.get(key)
            # Claims come with a challenge, which the token in hand has failed.
            if held is None or options.get("claims") or held.expires_on - time.time() < _MARGIN_SECONDS:
                held = self._tokens[key] = self._credential.get_token(*scopes, **options)
            return held

    def clear(self) -> None:
        with self._lock:
            self._tokens.clear()
