"""Masking one text, for a caller that has no release and so no `Masker`."""

from collections.abc import Collection, Iterable

from helmrunner.masking.masker import MASK, Hidden, Masker
from helmrunner.masking.search import MIN_SECRET_LENGTH, MIN_VALUE_LENGTH
from helmrunner.release.values import Values, strings_in

__all__ = ["MASK", "MIN_SECRET_LENGTH", "MIN_VALUE_LENGTH", "mask_secrets", "redact", "strings_in"]


def redact(text: str, values: Values, *, keep: Collection[str] = ()) -> str:
    """Masks what came from Secrets, and replaces all other values by their paths.

    `keep` lists words that stay although they are also values, such as an object's name.
    """
    hidden = Hidden(set(values.secrets), names=set(keep))
    hidden.add_unproven(values.data)
    return Masker(lambda: hidden).message(text)


def mask_secrets(text: str, secrets: Iterable[str]) -> str:
    return Masker.given(set(secrets)).field(text)
