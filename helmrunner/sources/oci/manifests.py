"""Manifests and image indexes, as far as pulling needs them."""

import hashlib
from typing import TypeVar

import pydantic
from pydantic.alias_generators import to_camel

from helmrunner.sources import errors
from helmrunner.sources.oci import reference

ACCEPTED = (
    "application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.oci.image.index.v1+json, "
    "application/vnd.docker.distribution.manifest.v2+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json"
)


class RegistryModel(pydantic.BaseModel):
    """JSON from a registry. Unknown fields are ignored, and null counts as absent."""

    model_config = pydantic.ConfigDict(alias_generator=to_camel, frozen=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: object) -> object:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


W = TypeVar("W", bound=RegistryModel)


class Platform(RegistryModel):
    os: str = ""
    architecture: str = ""


class Descriptor(RegistryModel):
    digest: str = pydantic.Field(pattern=f"^({reference.DIGEST.pattern})$")
    size: int = 0
    media_type: str = ""
    artifact_type: str = ""
    annotations: dict[str, str] = {}
    platform: Platform | None = None


class _Config(RegistryModel):
    """A descriptor that is not checked, so that an odd one does not fail a pull."""

    digest: str = ""
    media_type: str = ""


class Manifest(RegistryModel):
    config: _Config = _Config()
    layers: list[Descriptor] = []
    manifests: list[Descriptor] = []
    """Only an index has these."""
    annotations: dict[str, str] = {}

    def layer(self, *media_types: str) -> Descriptor | None:
        return next((each for each in self.layers if each.media_type in media_types), None)

    def default_child(self) -> Descriptor:
        """The manifest of an index that Flux takes, whatever machine it runs on."""
        for child in self.manifests:
            platform = child.platform
            if platform is None or (platform.os, platform.architecture) == ("linux", "amd64"):
                return child
        message = "the image index has no manifest for linux/amd64, and none without a platform"
        raise errors.failed(message)

    def media_types(self) -> str:
        found = dict.fromkeys(each.media_type[:100] for each in self.layers[:10])
        return ", ".join(found) or "no layers"


def parse(model: type[W], body: bytes, what: str) -> W:
    try:
        return model.model_validate_json(body)
    except pydantic.ValidationError:
        # Drop the error, whose text would quote the body, which may be a token.
        raise errors.failed(f"the registry sent a malformed {what}") from None


def digest_of(body: bytes, *, like: str = "sha256:") -> str:
    algorithm = like.partition(":")[0]
    return f"{algorithm}:{hashlib.new(algorithm, body).hexdigest()}"
