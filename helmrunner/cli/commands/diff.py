import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from helmrunner.cli import output
from helmrunner.cli.command import command
from helmrunner.cli.options import AllowSchemaUrls, ClusterOptions
from helmrunner.cli.options.files import Base, ClusterName
from helmrunner.cli.options.preview import (
    ApiVersions,
    KubeVersion,
    PreviewOptions,
    open_renderer,
    parse_api_versions,
    programs,
    select_releases,
)
from helmrunner.cli.options.server import ServerOptions
from helmrunner.cli.output import data

if TYPE_CHECKING:
    from helmrunner.preview.diff import ReleaseDiff, Report


@command
def diff(
    *,
    preview: PreviewOptions,
    cluster: ClusterOptions,
    form: Annotated[
        Literal["json", "yaml", "markdown"] | None,
        Option("--output", "-o", help="Print data, or a comment for a pull request."),
    ] = None,
    remote: ServerOptions,
    base: Base = None,
    kube_version: KubeVersion = "",
    api_versions: ApiVersions = None,
    cluster_name: ClusterName = "",
    allow_schema_urls: AllowSchemaUrls = None,
    fail_on: Annotated[
        Literal["info", "warning", "critical"] | None,
        Option(help="Exit 1 for a finding this severe or worse, and 0 for any other difference."),
    ] = None,
) -> int:
    """Show what would change in the cluster, or with --base since a Git ref. Changes nothing.

    Exits 1 if anything would change, or with --fail-on for such a finding. Exits 2 for an error
    or for what a project forbids.
    """
    from helmrunner.cli.output import markdown
    from helmrunner.cli.output.diff import print_report
    from helmrunner.operations.preview import run
    from helmrunner.preview.diff import Report

    offline = {"kube_version": kube_version, "api_versions": parse_api_versions(api_versions)}
    chosen = {"kubeconfig": cluster.kubeconfig, "context": cluster.context}
    remote.check(**chosen, base=base is not None, cluster=cluster_name, **offline)
    remote.check(allow_schema_urls=allow_schema_urls)
    urls = allow_schema_urls or ()
    if base is None:
        _refuse(offline, "needs --base, since a cluster has its own")
    else:
        _refuse({"chart": preview.chart, "revision": preview.revision}, "does not go with --base")
    if not preview.files:
        _refuse({"base": base is not None, "cluster": cluster_name}, "needs -f")
    if remote.server is not None:
        parse = _parse_with_findings if fail_on else run.parse_diff
        report = Report(remote.ask("diff", parse, preview))
    elif base is not None:
        report = asyncio.run(_against_base(preview, base, cluster_name, offline, urls))
    else:
        report = asyncio.run(_against_cluster(preview, cluster, cluster_name, urls))
    if form == "markdown":
        print(markdown.of_report(report))
    elif form:
        data.print_data(report.dump(), form)
    else:
        print_report(report)
    for each in report.releases:
        for error in each.errors:
            prefix = f"{each.cluster}: " if each.cluster else ""
            output.error(f"{prefix}HelmRelease '{each.key}': {error}")
    for error in report.errors:
        output.error(error)
    fails = _fails_gate(report, fail_on) if fail_on else report.differs
    return output.EXIT_ERROR if report.failed else int(fails)


def _fails_gate(report: "Report", severity: str) -> bool:
    from helmrunner.preview.findings import Severity

    if reached := report.reaches(Severity(severity)):
        output.note(f"a finding reaches --fail-on {severity}")
    return reached


def _parse_with_findings(answer: dict[str, Any]) -> "ReleaseDiff":
    from helmrunner.operations.preview import run

    if "findings" not in answer:
        raise output.CommandError("--fail-on needs a newer server, as this one gives no findings")
    return run.parse_diff(answer)


def _refuse(flags: Mapping[str, object], why: str) -> None:
    for name in (name for name, value in flags.items() if value):
        raise output.CommandError(f"--{name.replace('_', '-')} {why}")


async def _against_base(
    preview: PreviewOptions, ref: str, only: str, offline: Mapping[str, object], urls: Sequence[str]
) -> "Report":
    from helmrunner.operations.preview import base

    async with preview.open(
        preview.namespace or "default", None, schema_urls=urls, **offline
    ) as opened:
        repository, previews = opened
        return await base.diff(previews, repository, ref, only=only)


async def _against_cluster(
    preview: PreviewOptions, cluster: ClusterOptions, only: str, urls: Sequence[str]
) -> "Report":
    from helmrunner.cli import last_diff
    from helmrunner.operations.preview import live, run
    from helmrunner.preview.diff import Report

    async with cluster.connect() as kube:
        namespace = cluster.effective_namespace
        if not preview.files:
            (release,) = await select_releases(preview.name, namespace, None, kube)
            async with open_renderer(
                None, kube, folder=await programs(), schema_urls=urls
            ) as renderer:
                choice = preview.choice([release])
                found = await run.differ(renderer, kube).of(release, release, choice)
            last_diff.save(release, choice.revision, found)
            return Report([found])
        async with preview.open(namespace, kube, schema_urls=urls) as (repository, previews):
            clusters = await repository.clusters(only=only)
            own, *others = (each for each in clusters if not each.remote)
            if others:
                names = ", ".join(each.name for each in (own, *others))
                raise output.CommandError(f"the files have {names}; choose one with --cluster")
            report = await live.diff(previews, own, kube)
    unseen = [f"not compared: the cluster {each.name}" for each in clusters if each.remote]
    return replace(report, warnings=[*report.warnings, *unseen])
