"""Hands a local chart to the controller: its Secrets first, and then the request."""

import contextlib
from collections.abc import Sequence

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import HELM_RELEASE, SECRET, Key, Object
from helmrunner.kube import access_review, errors
from helmrunner.kube.client import KubeClient
from helmrunner.operations.preview.local_chart import PackagedChart
from helmrunner.operations.read import listing
from helmrunner.operations.write import requests
from helmrunner.operations.write.requests import OperationRefused
from helmrunner.preview.diff import ReleaseDiff
from helmrunner.release import projects
from helmrunner.release.chart import local
from helmrunner.release.chart.local import LocalChart
from helmrunner.release.requests import MANAGER, Request, newest_id


async def check_right(kube: KubeClient, key: Key) -> None:
    """Fails early, so that no Secret is written for a request that cannot follow."""
    attributes = {"verb": "patch", "group": HELM_RELEASE.group, "resource": HELM_RELEASE.plural}
    if not await access_review.allows(kube, attributes | key._asdict()):
        raise OperationRefused(f"`sync --chart` needs the right to patch HelmRelease '{key}'")


def check_diff(diff: ReleaseDiff, change: str) -> None:
    """Raises OperationRefused unless the diff may be released, and is `change` if that is given."""
    if why := projects.describe(diff.violations) or "; ".join(diff.errors):
        raise OperationRefused(f"{diff.key}: {why}")
    if change and change != diff.change:
        why = f"the files, the spec or the values now make change {diff.change}, not {change}"
        raise OperationRefused(f"{diff.key}: {why}; nothing was changed")


async def submit(
    kube: KubeClient,
    release: HelmRelease,
    packaged: PackagedChart,
    *,
    keep_removed: bool = False,
    by: str = "",
    writers: Sequence[KubeClient] = (),
) -> Request:
    """Returns the request. The Secrets are written by the first of `writers` or `kube` that may."""
    uid, release = release.metadata.uid, await listing.find(kube, release.key)
    if release.metadata.uid != uid:
        raise OperationRefused(f"{release.key} was deleted and created again meanwhile")
    requests.check(release, "sync")
    request = requests.sync(release, change=packaged.diff.change, keep_removed=keep_removed)
    chart = LocalChart.of(packaged.archive, request.id)
    request = request.replace(revision=chart.revision, chart=chart)
    written: list[tuple[KubeClient, Key]] = []
    try:
        for secret in local.secrets(chart, packaged.archive, release, after=newest_id(release)):
            written.append((await _create(secret, [*writers, kube]), Key.of(secret)))
        return await requests.submit(kube, release, request, by=by)
    except (OperationRefused, errors.KubeError) as error:
        if not errors.is_transient(error):  # After a lost answer, the request may have been stored.
            for writer, key in written:
                with contextlib.suppress(errors.KubeError):  # The controller deletes it later.
                    await writer.delete(SECRET, *key)
        raise


async def _create(secret: Object, writers: Sequence[KubeClient]) -> KubeClient:
    refusals = []
    for writer in writers:
        try:
            await writer.create(SECRET, secret, manager=MANAGER)
        except errors.Forbidden as error:
            refusals.append(error)
        else:
            return writer
    raise OperationRefused(f"the chart reaches the controller in a Secret, but {refusals[0]}")
