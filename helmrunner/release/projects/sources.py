"""A project's rule for where charts and manifests may come from."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from helmrunner.api.sources import (
    Bucket,
    ExternalArtifact,
    GitRepository,
    HelmRepository,
    OCIRepository,
)
from helmrunner.release.chart import local
from helmrunner.release.projects import ProjectSet, Violation, patterns
from helmrunner.release.record import Record

Addressed = Bucket | ExternalArtifact | GitRepository | HelmRepository | OCIRepository
"""A source with a URL of its own, which a HelmChart lacks."""


@dataclass(frozen=True)
class ChartOrigin:
    subject: str
    urls: tuple[str, ...]
    """Equivalent URLs, of which one must be permitted. Messages give the first."""
    proxied: bool = False

    @classmethod
    def of(cls, source: Addressed, chart: str = "") -> "ChartOrigin":
        subject = f"{source.kind} '{source.key}'"
        match source:
            case ExternalArtifact():
                artifact = source.status.artifact
                return cls(subject, (artifact.url if artifact else "",))
            case HelmRepository():
                return cls.of_chart(subject, source.spec.url, chart)
            case Bucket():
                scheme = "http" if source.spec.insecure else "https"
                endpoint = source.spec.endpoint
                if source.spec.provider in ("azure", "gcp") and "://" in endpoint:
                    scheme, _, endpoint = endpoint.partition("?")[0].partition("://")
                urls = [f"{scheme}://{endpoint.removesuffix('/')}/{source.spec.bucket_name}"]
            case GitRepository():
                bare = source.spec.url.removesuffix("/").removesuffix(".git")
                urls = [source.spec.url, bare, f"{bare}.git"]
            case OCIRepository():
                urls = [source.spec.url]
        return cls(subject, tuple(urls), source.spec.proxy_secret_ref is not None)

    @classmethod
    def of_chart(cls, subject: str, repository: str, chart: str) -> "ChartOrigin":
        """A chart's origin. In a registry each chart has its own URL, which a pattern may name."""
        if not repository.startswith("oci://"):
            return cls(subject, (repository,))
        own = f"{repository.rstrip('/')}/{chart}"
        # A name with slashes leads into other repositories of the registry.
        return cls(subject, (own,) if "/" in chart else (own, repository))


def of_local_files(project_set: ProjectSet, subject: str = "a local chart") -> list[Violation]:
    """Local files have neither a URL nor a signature, so a project that asks for one refuses."""
    found = []
    for project in project_set.projects:
        name, spec = project.metadata.name, project.spec
        if patterns.ANY not in spec.sources:
            why = "local files are not a permitted source"
            found.append(Violation(name, "spec.sources", subject, why))
        if spec.signing_keys:
            why = "local files have no signature"
            found.append(Violation(name, "spec.signingKeys", subject, why))
    return found


def of_record(project_set: ProjectSet, stored: Record) -> list[Violation]:
    subject = f"revision {stored.version}"
    return of_local_files(project_set, subject) if local.is_origin_of(stored) else []


def violations(project_set: ProjectSet, origins: Iterable[ChartOrigin]) -> list[Violation]:
    found = []
    for origin, project in itertools.product(origins, project_set.projects):
        allowed = project.spec.sources
        if patterns.ANY in allowed:
            continue
        if not any(patterns.matches_url(p, url) for p in allowed for url in origin.urls):
            why = f"{patterns.shown(origin.urls[0])} is not a permitted source"
        elif origin.proxied:
            why = "the proxy of its proxySecretRef could answer in place of the permitted URL"
        else:
            continue
        found.append(Violation(project.metadata.name, "spec.sources", origin.subject, why))
    return list(dict.fromkeys(found))
