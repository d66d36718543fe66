"""Encrypts and authenticates the content of cookies, so that any replica can read them."""

import base64
import hashlib
import zlib
from collections.abc import Sequence
from typing import TypeVar

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from pydantic import BaseModel, ValidationError

M = TypeVar("M", bound=BaseModel)


class Sealer:
    """The first secret encrypts, and each decrypts. Another `context` gives other keys."""

    def __init__(self, secrets: Sequence[str], context: str) -> None:
        self._keys = MultiFernet([_key(secret, context) for secret in secrets])

    def seal(self, content: BaseModel) -> str:
        packed = zlib.compress(content.model_dump_json().encode())
        return self._keys.encrypt(packed).decode().rstrip("=")  # A cookie would quote a `=`.

    def unseal(self, model: type[M], text: str) -> M | None:
        """None for anything but a `model` that one of the secrets has sealed."""
        try:
            packed = self._keys.decrypt((text + "=" * (-len(text) % 4)).encode(errors="replace"))
            return model.model_validate_json(zlib.decompress(packed))
        except (InvalidToken, ValidationError):
            return None


def _key(secret: str, context: str) -> Fernet:
    # scrypt is slow on purpose: a person may have chosen the secret, and every user has a cookie
    # to test guesses against.
    key = hashlib.scrypt(secret.encode(), salt=context.encode(), n=2**14, r=8, p=1, dklen=32)
    return Fernet(base64.urlsafe_b64encode(key))
