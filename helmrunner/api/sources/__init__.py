"""The kinds of `source.toolkit.fluxcd.io`.

They are imported on first use, since a command that only lists HelmReleases needs none but one.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "SOURCE_KINDS",
    "Artifact",
    "Bucket",
    "ExternalArtifact",
    "GitRepository",
    "HelmChart",
    "HelmRepository",
    "OCIRepository",
    "Source",
]

if TYPE_CHECKING:
    from helmrunner.api.sources.kinds import (
        SOURCE_KINDS,
        Artifact,
        Bucket,
        ExternalArtifact,
        GitRepository,
        HelmChart,
        HelmRepository,
        OCIRepository,
        Source,
    )
else:

    def __getattr__(name: str) -> object:
        if not name.startswith("_"):
            kinds = importlib.import_module(f"{__name__}.kinds")  # It adds the submodules here.
            globals().update({each: getattr(kinds, each) for each in __all__})
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
