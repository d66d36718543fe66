"""Checks each of Helm's writes against the projects. A chart can differ from its dry run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from urllib.parse import unquote

import orjson

from helmrunner.api.resources import NAMESPACE
from helmrunner.formats import yaml
from helmrunner.helm.errors import StorageError
from helmrunner.helm.gateway import retries, rewrites
from helmrunner.helm.gateway.messages import Reply, Request, Send, dry_run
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


@dataclass(repr=False)
class ProjectWriteCheck:
    _get_rules: GetRules | None
    _send: Send
    _retrier: retries.Retrier
    violations: list[Violation] = field(default_factory=list)

    async def rules(self) -> ProjectRules | None:
        return await self._get_rules() if self._get_rules else None

    async def refusal(
        self, request: Request, read_record: Callable[[bytes], Awaitable[Record]] | None = None
    ) -> Reply | None:
        """The reply that Helm gets instead, or None to allow the write.

        With `read_record`, it checks all objects and hooks of the revision that is being stored.
        """
        try:
            if not (rules := await self.rules()):
                return None
            if read_record:
                found = await rules.of_record(await read_record(request.body))
            else:
                found = await self._violations_of_write(rules, request)
            if not found:
                return None
            self.violations += [each for each in found if each not in self.violations]
            reply = Reply.forbidden(projects.describe(found))
        except (errors.KubeError, StorageError, yaml.YAMLError) as error:
            cause = "the manifest is not valid YAML" if isinstance(error, yaml.YAMLError) else error
            refuse = Reply.unavailable if retries.is_transient(error) else Reply.forbidden
            reply = refuse(f"cannot check it against the projects: {cause}")
        self._retrier.note(request, reply)
        return reply

    async def _violations_of_write(self, rules: ProjectRules, request: Request) -> list[Violation]:
        """Identifies the object by the request's path, as the server does, and not by its body."""
        cluster, at = rules.cluster, request.address
        assert at is not None
        resource = await cluster.discovery.by_plural(cluster.kube, at.api_version, at.plural)
        name, labels = at.object_name, None
        if not name and request.body.startswith(b"{"):
            name = ObjectId.of(orjson.loads(request.body)).name
        id_ = ObjectId(at.group, at.version, resource.kind, unquote(at.namespace), name)
        if is_a(id_, NAMESPACE) and request.method != "POST":
            # Only the server can tell which labels a patch leaves.
            labels = manifest.labels_of(await dry_run(self._send, rewrites.ask_for_json(request)))
        return await rules.of_write(id_, labels)
