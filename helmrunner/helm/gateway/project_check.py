"""Checks each of Helm's writes against the projects. A chart can differ from its dry run."""

from collections.abc import Awaitable, Callable
from urllib.parse import unquote

import orjson

from helmrunner.api.resources import NAMESPACE
from helmrunner.api.selectors import Labels
from helmrunner.formats import yaml
from helmrunner.helm.cluster import Cluster
from helmrunner.helm.errors import StorageError
from helmrunner.helm.gateway import retries, rewrites
from helmrunner.helm.gateway.messages import Address, Reply, Request, Send
from helmrunner.helm.project_rules import ProjectRules
from helmrunner.kube import errors
from helmrunner.release import projects
from helmrunner.release.objects import manifest
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.projects import Violation
from helmrunner.release.projects.rules import is_a
from helmrunner.release.record import Record

GetRules = Callable[[], Awaitable[ProjectRules | None]]
"""Returns the release's current project rules, or None if it is in no project."""


class ProjectWriteCheck:
    """Each method returns the reply that Helm gets instead, or None to allow the write."""

    def __init__(self, get_rules: GetRules | None, send: Send, retrier: retries.Retrier) -> None:
        self._get_rules = get_rules
        self._send = send
        self._retrier = retrier
        self.violations: list[Violation] = []

    async def rules(self) -> ProjectRules | None:
        return await self._get_rules() if self._get_rules else None

    async def new_record(
        self, request: Request, read: Callable[[bytes], Awaitable[Record]]
    ) -> Reply | None:
        """Checks all objects and hooks of a revision, which Helm stores before it applies any."""

        async def check(rules: ProjectRules) -> list[Violation]:
            return await rules.of_record(await read(request.body))

        return await self._refusal(request, check)

    async def write(self, request: Request, address: Address) -> Reply | None:
        async def check(rules: ProjectRules) -> list[Violation]:
            id_, labels = await _id_of(rules.cluster, request, address), None
            if is_a(id_, NAMESPACE) and request.method != "POST":
                labels = await self._labels_after(request)
            return await rules.of_write(id_, labels)

        return await self._refusal(request, check)

    async def _refusal(
        self, request: Request, check: Callable[[ProjectRules], Awaitable[list[Violation]]]
    ) -> Reply | None:
        try:
            rules = await self.rules()
            if not (found := await check(rules) if rules else []):
                return None
            self.violations += [each for each in found if each not in self.violations]
            reply = Reply.forbidden(projects.describe(found))
        except (errors.KubeError, StorageError, yaml.YAMLError) as error:
            cause = "the manifest is not valid YAML" if isinstance(error, yaml.YAMLError) else error
            refuse = Reply.unavailable if retries.is_transient(error) else Reply.forbidden
            reply = refuse(f"cannot check it against the projects: {cause}")
        self._retrier.note(request, reply)
        return reply

    async def _labels_after(self, request: Request) -> Labels:
        """The labels after the write, by a dry run: only the server can evaluate a patch."""
        reply = await self._send(rewrites.ask_for_json(request).with_query(dryRun="All"))
        if not reply.ok:
            raise reply.error()
        return manifest.labels_of(reply.json())


async def _id_of(cluster: Cluster, request: Request, address: Address) -> ObjectId:
    """Identifies the object by the request's path, as the server does, and not by its body."""
    resource = await cluster.discovery.by_plural(cluster.kube, address.api_version, address.plural)
    name = address.object_name
    if not name and request.body.startswith(b"{"):
        name = ObjectId.of(orjson.loads(request.body)).name
    return ObjectId(address.group, address.version, resource.kind, unquote(address.namespace), name)
