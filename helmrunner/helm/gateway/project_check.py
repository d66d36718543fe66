"""Holding each of Helm's writes to the projects, whatever a rehearsal showed."""

from collections.abc import Awaitable, Callable
from urllib.parse import unquote

import orjson

from helmrunner.api.resources import NAMESPACE
from helmrunner.api.selectors import Labels
from helmrunner.formats import yaml
from helmrunner.helm.errors import StorageError
from helmrunner.helm.gateway import retries, rewrites
from helmrunner.helm.gateway.messages import Address, Reply, Request
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.kube import errors
from helmrunner.release import projects
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.projects import Violation, rules
from helmrunner.release.record import Record

Admit = Callable[[], Awaitable[ProjectRules | None]]
"""The rules as they are at this moment. None outside any project."""
Send = Callable[[Request], Awaitable[Reply]]


class ProjectWriteCheck:
    """Each method returns the reply that Helm gets instead, or None to let the write pass."""

    def __init__(self, admit: Admit | None, send: Send) -> None:
        self._admit = admit
        self._send = send
        self.violations: list[Violation] = []

    async def admission(self) -> ProjectRules | None:
        return await self._admit() if self._admit else None

    async def new_record(self, read: Callable[[], Awaitable[Record]]) -> Reply | None:
        """Helm stores a revision, with all its objects and hooks, before it applies any."""

        async def judge(admission: ProjectRules) -> list[Violation]:
            return await admission.of_record(await read())

        return await self._review(judge)

    async def write(self, request: Request, address: Address) -> Reply | None:
        async def judge(admission: ProjectRules) -> list[Violation]:
            id_, labels = await _id_of(admission, request, address), None
            if rules.is_a(id_, NAMESPACE) and request.method != "POST":
                labels = await self._labels_after(request)
            return await admission.of_write(id_, labels)

        return await self._review(judge)

    async def _review(
        self, judge: Callable[[ProjectRules], Awaitable[list[Violation]]]
    ) -> Reply | None:
        try:
            admission = await self.admission()
            found = await judge(admission) if admission else []
        except (errors.KubeError, StorageError, yaml.YAMLError) as error:
            cause = "the manifest is not valid YAML" if isinstance(error, yaml.YAMLError) else error
            message = f"cannot hold it to the projects: {cause}"
            if retries.is_transient(error):
                return Reply.failure(503, "ServiceUnavailable", message)
            return Reply.failure(403, "Forbidden", message)
        self.violations += [each for each in found if each not in self.violations]
        return Reply.failure(403, "Forbidden", projects.describe(found)) if found else None

    async def _labels_after(self, request: Request) -> Labels:
        """Only the server knows what a patch comes to."""
        reply = await self._send(rewrites.ask_for_json(request).with_query(dryRun="All"))
        if not reply.ok:
            raise errors.from_response(reply.status, reply.body)
        return manifest.labels_of(orjson.loads(reply.body))


async def _id_of(admission: ProjectRules, request: Request, address: Address) -> ObjectId:
    """From the path, which is what the server goes by."""
    cluster, name = admission.cluster, unquote(address.name)
    api_version = f"{address.group}/{address.version}".removeprefix("/")
    resource = await cluster.discovery.by_plural(cluster.kube, api_version, address.plural)
    if not name and request.body.startswith(b"{"):
        name = ObjectId.of(orjson.loads(request.body)).name
    return ObjectId(address.group, address.version, resource.kind, unquote(address.namespace), name)
