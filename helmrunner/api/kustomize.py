"""Changes to rendered manifests. Field order matters: the status holds digests of these."""

from pydantic import Field

from helmrunner.api.base import Model, empty_list


class Selector(Model):
    group: str = ""
    """API group to match, as a regular expression."""
    version: str = ""
    """API version to match, as a regular expression."""
    kind: str = ""
    """Kind to match, as a regular expression."""
    namespace: str = ""
    """Namespace to match, as a regular expression."""
    name: str = ""
    """Name to match, as a regular expression."""
    annotation_selector: str = ""
    """Annotations to match, written like a label selector."""
    label_selector: str = ""
    """Labels to match, such as 'app=web,tier!=cache'."""


class Patch(Model):
    patch: str
    """A strategic merge patch or a list of JSON 6902 operations, as YAML or JSON."""
    target: Selector | None = None
    """The objects to patch. Without it, the object that the patch itself names."""


class Image(Model):
    name: str
    """The image to look for, without its tag."""
    new_name: str = ""
    """The name to use instead."""
    new_tag: str = ""
    """The tag to use instead."""
    digest: str = ""
    """The digest to pin the image to."""


class Kustomize(Model):
    patches: list[Patch] = Field(default_factory=empty_list)
    """Patches, applied in order."""
    images: list[Image] = Field(default_factory=empty_list)
    """Replacements for container images."""


class PostRenderer(Model):
    kustomize: Kustomize | None = None
    """Changes made with Kustomize."""


class CommonMetadata(Model):
    annotations: dict[str, str] = Field(default_factory=dict)
    """Annotations to set."""
    labels: dict[str, str] = Field(default_factory=dict)
    """Labels to set."""
