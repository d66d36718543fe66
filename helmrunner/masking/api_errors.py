"""Turns the API server's errors into messages that are safe to show."""

import re

from helmrunner.api.resources import Object
from helmrunner.kube import errors
from helmrunner.masking.masker import Masker
from helmrunner.release.objects import immutability, rejection, secret_data
from helmrunner.release.objects.manifest import ObjectId

_LONGEST = 1000
_MISSING_RIGHT = re.compile(r'User "[^"]*" cannot \w+ resource "[^"]*"')


def missing_right(error: BaseException | None, masked: str) -> str:
    """If a 403 caused the error, the API server's words for the right, taken from `masked`."""
    while error and not isinstance(error, errors.Forbidden):
        error = error.__cause__ or error.__context__
    return quoted_right(masked) if error else ""


def quoted_right(text: str) -> str:
    """The API server's words for a missing right, if the text quotes them."""
    return found[0] if (found := _MISSING_RIGHT.search(text)) else ""


def describe(
    error: errors.KubeError, id_: ObjectId, masker: Masker, *, live: Object | None = None
) -> str:
    """The masked cause. A webhook may quote the `live` object, so that is masked too. Blocks."""
    if not isinstance(error, errors.ApiError):
        return str(error)
    if not error.denied and (right := quoted_right(str(error))):
        return right
    text, names = rejection.message(error.status) or str(error), (id_.name, id_.namespace)
    text = masker.message(text, names)
    if live and secret_data.is_secret(live):
        text = Masker.of(None, None, read=[live]).message(text, names)
    if fields := immutability.fields_in(error.status):
        cause = immutability.describe_fields(fields)
        text = f"the server refuses it: {cause} [the server says: {text}]"
    elif rejection.field_causes(error.status):
        text = f"the server refuses it: {text}"
    return " ".join(text.split())[:_LONGEST]
