"""Reads a cluster's ReleaseProjects, and the namespace labels that they select by."""

import pydantic

from helmrunner.api.meta import ObjectMeta
from helmrunner.api.project import ReleaseProject
from helmrunner.api.resources import NAMESPACE, RELEASE_PROJECT, Object
from helmrunner.api.selectors import Labels
from helmrunner.kube import errors
from helmrunner.kube.client import KubeClient
from helmrunner.release import projects
from helmrunner.release.objects import manifest
from helmrunner.release.projects import ProjectSet


class ProjectsUnreadable(errors.KubeError):
    """A namespace's projects are unknown, so nothing may be taken as permitted."""

    def __init__(self, what: str, cause: Exception | str) -> None:
        super().__init__(f"cannot read {what}: {cause}")
        self.transient = isinstance(cause, errors.KubeError) and cause.transient


class ProjectReader:
    """Reads projects from the API server, uncached. A cluster without the CRD has none."""

    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube

    async def every(self) -> tuple[ReleaseProject, ...]:
        try:
            pages = [page async for page in self._kube.pages(RELEASE_PROJECT)]
        except errors.KubeError as error:
            await self._raise_unless_crd_is_missing(error)
            return ()
        return tuple(parse(item) for page in pages for item in page.items)

    async def of(self, namespace: str) -> ProjectSet:
        """The projects that apply to a namespace. Raises ProjectsUnreadable."""
        return await self._among(await self.every(), namespace)

    async def live_labels(self, namespace: str) -> Labels | None:
        """The namespace's labels, or None if it does not exist."""
        try:
            found = await self._kube.find(NAMESPACE, "", namespace, metadata_only=True)
        except errors.KubeError as error:
            what = f"the labels of namespace '{namespace}', by which ReleaseProjects select"
            raise ProjectsUnreadable(what, error) from error
        return manifest.labels_of(found) if found else None

    async def _labels(self, namespace: str) -> Labels:
        return await self.live_labels(namespace) or {}

    async def _among(self, every: tuple[ReleaseProject, ...], namespace: str) -> ProjectSet:
        labels = await self._labels(namespace) if projects.need_labels(every) else {}
        return ProjectSet.of(every, namespace, labels)

    async def _raise_unless_crd_is_missing(self, error: errors.KubeError) -> None:
        """Takes the error of a list of the ReleaseProjects."""
        hidden = isinstance(error, errors.Forbidden) and not await self._is_served()
        if not (hidden or isinstance(error, errors.NotFound)):
            raise ProjectsUnreadable("the ReleaseProjects", error) from error

    async def _is_served(self) -> bool:
        """Asks discovery, since the server forbids a list before it looks for the kind."""
        try:
            listing = await self._kube.request("GET", f"/apis/{RELEASE_PROJECT.api_version}")
        except errors.NotFound:
            return False
        except errors.KubeError as error:
            raise ProjectsUnreadable("the ReleaseProjects", error) from error
        return any(each["name"] == RELEASE_PROJECT.plural for each in listing["resources"])


def parse(raw: Object) -> ReleaseProject:
    """Keeps only the name and the spec, so that projects are equal if their rules are."""
    name = raw["metadata"]["name"]
    try:
        return ReleaseProject.parse(raw).replace(metadata=ObjectMeta(name=name))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise ProjectsUnreadable(f"ReleaseProject '{name}'", cause) from None
