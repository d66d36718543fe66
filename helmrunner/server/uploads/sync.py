"""The route that releases an uploaded chart."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.files.read import InputFiles
from helmrunner.operations.preview.local_chart import PackagedChart
from helmrunner.operations.preview.requests import of_sync
from helmrunner.operations.upload.archive import CHART, FILES, BadUpload, UploadOptions
from helmrunner.operations.write import local_chart, requests
from helmrunner.preview.merge_files import LocalFiles
from helmrunner.preview.render import ChartChoice
from helmrunner.server.auth.authorization import Permission
from helmrunner.server.context import RELEASE, Grant, requires
from helmrunner.server.http.errors import HttpError
from helmrunner.server.models.diffs import Diff
from helmrunner.server.models.operations import Operation
from helmrunner.server.release_reader import NotPermitted
from helmrunner.server.uploads.contents import Upload
from helmrunner.server.uploads.preview import UploadPreviewer
from helmrunner.server.uploads.routes import ARCHIVE, UploadRequest

router = APIRouter(prefix=RELEASE, tags=["operations"])


@router.post(
    "/sync/local",
    status_code=202,
    responses={200: {"model": Operation, "description": "A dry run"}},
    openapi_extra=ARCHIVE,
)
async def sync_local_chart(
    grant: Annotated[Grant, requires(Permission.GET)],
    request: Request,
    response: Response,
    change: Annotated[str, Query(max_length=64, description="The id that a dry run gave.")] = "",
    prune: bool = True,
    dry_run: Annotated[bool, Query(alias="dryRun", description="Only diff.")] = False,
    content_digest: Annotated[str, Header(description="sha-256=:BASE64:")] = "",
) -> Operation:
    """Release the uploaded chart, and hold it until a change or a sync."""
    server, caller = grant.server, grant.caller
    await _require_edit(grant)
    if not (change or dry_run):
        raise HttpError(422, "give the `change` that the same upload got with dryRun=true")
    release = await grant.release()
    requests.check(release, "sync")
    upload = UploadRequest(request, server, caller, *grant.key, content_digest)
    packaged = await upload.unpacked(lambda *unpacked: _package(grant, release, *unpacked))
    if dry_run:
        grant.log("Previewed", "local files were rendered")
        response.status_code = 200
        diff = Diff.of(of_sync(packaged.diff, prune=prune))
        return Operation(diff=diff, change=diff.change)
    if packaged.diff.violations:
        raise NotPermitted(packaged.diff.violations)
    local_chart.check_diff(packaged.diff, change)
    await _require_edit(grant)  # The upload may have taken minutes.
    # Under lockdown the server may create no Secret, but the release's own account may.
    async with server.reader.clusters.local_of(release) as own:
        user, writers = caller.user.name, [caller.kube, own.kube]
        asked = await local_chart.submit(
            server.kube, release, packaged, keep_removed=not prune, by=user, writers=writers
        )
    warnings = await grant.audit(release, "Submitted", f"sync to {asked.revision} asked for")
    return Operation(request=asked, change=change, warnings=warnings)


async def _require_edit(grant: Grant) -> None:
    """The right to sync is not enough, since the files can be anything."""
    for permission in (Permission.PATCH, Permission.UPDATE):
        try:
            return await grant.require(permission)
        except HttpError as error:
            if error.status_code != 403:
                raise
    right = f"patch or update HelmRelease '{grant.key}'"
    raise HttpError(403, f"{grant.caller.user.name} may not {right}, which local files need")


async def _package(
    grant: Grant, release: HelmRelease, folder: Path, options: UploadOptions
) -> PackagedChart:
    root, server, caller = folder / CHART, grant.server, grant.caller
    if options.chart is None or options != UploadOptions(chart=options.chart):
        raise BadUpload("the upload's options.json must give `chart`, and nothing else")
    nothing = InputFiles([], [], {}, []), LocalFiles(folder / FILES)
    upload = Upload(options, *nothing, root, [release], named=True)
    async with UploadPreviewer(server, caller.kube, upload, folder.parent) as previews:
        choice = ChartChoice(chart=root / options.chart, root=root)
        return await server.reader.package(release, caller, choice, previews.artifacts_for(release))
