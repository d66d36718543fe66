"""Released functions that mask without a `Masker`."""

from collections.abc import Collection, Iterable

from helmrunner.kube.errors import KubeError
from helmrunner.masking import api_errors
from helmrunner.masking.masker import Masker, Sensitive
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.values import Values


def redact(text: str, values: Values, *, keep: Collection[str] = ()) -> str:
    """Masks what came from Secrets, and replaces all other values, except `keep`, by path."""
    return _of_every_value(values, keep).message(text)


def mask_secrets(text: str, secrets: Iterable[str]) -> str:
    return Masker.given(set(secrets)).field(text)


def describe(error: KubeError, id_: ObjectId, values: Values) -> str:
    return api_errors.describe(error, id_, _of_every_value(values, (id_.name, id_.namespace)))


def _of_every_value(values: Values, names: Collection[str]) -> Masker:
    sensitive = Sensitive(set(values.secrets), names=set(names))
    sensitive.add_of_unknown_origin(values.data)
    return Masker(lambda: sensitive)
