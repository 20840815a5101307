"""Bearer tokens and one-time sign-in codes. Redis holds only their hashes."""

import hashlib
import secrets
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field
from pydantic_core import from_json

from taskloom_core.claiming.client_presence import Client
from taskloom_core.model.errors import NotFoundError
from taskloom_core.model.inputs import Input, Name
from taskloom_core.model.outputs import Output
from taskloom_core.store.engine import Engine

Role = Literal["read", "write", "admin"]

SIGN_IN_SECONDS = 3_600
FOR_BROWSER = "tlb_"  # starts a token that a link made, which signing out revokes
_TOKENS = "taskloom-tokens"
_CODE = "taskloom-sign-in:"
_ID_LENGTH = 12


class Identity(Input):
    user: Name
    workspace: str
    role: Role
    client: Client | None = Field(None, exclude=True)  # found with each request, and never stored


class TokenInfo(Output):
    id: str
    user: str
    workspace: str
    role: Role
    created_at: datetime


def digest(secret: str) -> str:
    """A fast hash will do, since a secret is 256 random bits."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Tokens:
    """Looking up spans workspaces. Listing and revoking are for the engine's own."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._redis: Any = engine.redis

    def create(self, identity: Identity, start: str = "tl_") -> str:
        token = start + secrets.token_urlsafe(32)
        info = TokenInfo(id=digest(token)[:_ID_LENGTH], created_at=datetime.now(UTC), **identity.model_dump())
        self._engine.persist(lambda: self._redis.hset(_TOKENS, digest(token), info.model_dump_json()))
        return token

    def identify(self, digests: list[str]) -> list[Identity | None]:
        found = self._engine.persist(lambda: self._redis.hmget(_TOKENS, digests))
        return [
            Identity.model_validate(from_json(text) | {"client": Client.of_token(key)}, extra="ignore")
            if text
            else None
            for key, text in zip(digests, found, strict=True)
        ]

    def _own(self) -> dict[str, TokenInfo]:
        stored = self._engine.persist(lambda: dict(self._redis.hscan_iter(_TOKENS)))
        found = {key.decode(): TokenInfo.model_validate_json(text) for key, text in stored.items()}
        return {key: info for key, info in found.items() if info.workspace == self._engine.workspace}

    def all(self) -> list[TokenInfo]:
        return sorted(self._own().values(), key=lambda info: info.created_at)

    def revoke(self, id_or_token: str) -> TokenInfo:
        for key, info in self._own().items():
            if id_or_token == info.id or digest(id_or_token) == key:
                self.forget(key)
                return info
        raise NotFoundError(
            f'Workspace "{self._engine.workspace}" has no such token. `taskloom token list` has the ids.'
        )

    def forget(self, token_digest: str) -> None:
        self._engine.persist(lambda: self._redis.hdel(_TOKENS, token_digest))

    def invite(self, identity: Identity) -> str:
        """A code for a link. It works once and soon expires, so a log or a browser's history holds nothing lasting."""
        code = secrets.token_urlsafe(32)
        self._engine.persist(
            lambda: self._redis.set(_CODE + digest(code), identity.model_dump_json(), ex=SIGN_IN_SECONDS)
        )
        return code

    def redeem(self, code: str) -> str | None:
        """A new token for the code's identity, if the code is good."""
        invited = self._engine.persist(lambda: self._redis.getdel(_CODE + digest(code)))
        return self.create(Identity.model_validate_json(invited), FOR_BROWSER) if invited else None
