"""Turns a HelmRelease's options into Helm's flags. The values go to stdin instead."""

from helmrunner.api.actions import Action, InstallUpgradeOptions, Rollback, ServerSideApplyMode
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.formats import durations
from helmrunner.helm.outcome import Notice
from helmrunner.release import conditions, digests, record
from helmrunner.release.record import Record
from helmrunner.release.values import Values
from helmrunner.release.values.secret_paths import SecretPaths

FORCE_IGNORED = Notice(
    "ForceIgnored", "force has no effect under server-side apply", warning=False, ignored_field=True
)
_REPLACEABLE = (record.UNINSTALLED, record.FAILED)


def install(release: HelmRelease, last: Record | None = None) -> list[str]:
    options = release.spec.install
    # Helm refuses to install over a release's history without --replace.
    ours = last is not None and last.owner == release.key and last.status in _REPLACEABLE
    flags = _install_or_upgrade(release, "install", options, last)
    flags += _apply_flags(server_side=installs_server_side(release), force=False)
    return flags + _flags(replace=options.replace or ours)


def upgrade(release: HelmRelease, last: Record | None) -> list[str]:
    options = release.spec.upgrade
    server_side = is_server_side(options.server_side_apply, last)
    return [
        *_install_or_upgrade(release, "upgrade", options, last),
        *_apply_flags(server_side=server_side, force=options.force),
        # Given no values, Helm would otherwise keep the old ones.
        "--reuse-values" if options.preserve_values else "--reset-values",
        f"--history-max={max(release.max_history, 0)}",
        *_flags(cleanup_on_fail=options.cleanup_on_fail),
    ]


def rollback(release: HelmRelease, target: Record) -> list[str]:
    options = release.spec.rollback
    server_side = is_server_side(options.server_side_apply, target)
    # After a failed rollback there is no history limit, or retries would prune their target.
    earlier = conditions.find(release.status.conditions, conditions.REMEDIATED)
    kept = 0 if earlier and earlier.status == "False" else max(release.max_history, 0)
    return [
        _timeout(release, "rollback"),
        *_wait_flags(release, options),
        *_apply_flags(server_side=server_side, force=options.force),
        f"--history-max={kept}",
        *_flags(no_hooks=options.disable_hooks, cleanup_on_fail=options.cleanup_on_fail),
    ]


def test(release: HelmRelease) -> list[str]:
    filters = (f"{'!' if f.exclude else ''}name={f.name}" for f in release.spec.test.filters)
    return [_timeout(release, "test"), *(f"--filter={each}" for each in filters)]


def uninstall(release: HelmRelease) -> list[str]:
    options = release.spec.uninstall
    flags = [_timeout(release, "uninstall"), _wait(release, disabled=options.disable_wait)]
    flags.append(f"--cascade={options.deletion_propagation}")
    return flags + _flags(no_hooks=options.disable_hooks, keep_history=options.keep_history)


def rendering(values: Values, *, allow_dns_lookups: bool) -> list[str]:
    """The flags that an install or an upgrade shares with its dry run."""
    return [*(f"--set={each}" for each in values.integers), *_flags(enable_dns=allow_dns_lookups)]


def chart_content(digest: str) -> str:
    """Sets the label even if empty, as `source_revision` does."""
    return f"--labels={record.CHART_CONTENT_LABEL}={digest}"


def secret_paths(values: Values, last: Record | None, *, preserves: bool = False) -> str:
    """It blocks if the upgrade `preserves` the stored values."""
    found = SecretPaths(values.secret_paths, False)
    if preserves and last:
        found = SecretPaths.preserving(values, last)
    return f"--labels={record.SECRET_PATHS_LABEL}={found.label(_next_revision(last))}"


def source_revision(revision: str, *, pinned: bool) -> str:
    """Sets both labels even if empty, since an upgrade keeps those of the previous revision."""
    label = f"{record.SOURCE_REVISION_LABEL}={record.revision_label(revision)}"
    return f"--labels={label},{record.PINNED_LABEL}={'true' if pinned else 'false'}"


def installs_server_side(release: HelmRelease) -> bool:
    return release.spec.install.server_side_apply is not False


def is_server_side(mode: ServerSideApplyMode | None, precedent: Record | None) -> bool:
    if mode in ("enabled", "disabled"):
        return mode == "enabled"
    return precedent is None or precedent.server_side


def _install_or_upgrade(
    release: HelmRelease, action: Action, options: InstallUpgradeOptions, last: Record | None
) -> list[str]:
    labels = {
        record.OWNER_NAMESPACE_LABEL: release.metadata.namespace,
        record.OWNER_NAME_LABEL: release.metadata.name,
        record.OWNER_UID_LABEL: release.metadata.uid,
        record.MADE_AS_LABEL: str(_next_revision(last)),
        record.POST_RENDER_LABEL: digests.post_render_label(release.spec),
    }
    return [
        _timeout(release, action),
        *_wait_flags(release, options),
        "--values=-",
        "--skip-crds",
        "--hide-notes",
        # Helm would fetch OpenAPI documents only to learn that the server validates fields.
        "--disable-openapi-validation",
        "--labels=" + ",".join(f"{label}={value}" for label, value in labels.items()),
        *_flags(
            no_hooks=options.disable_hooks,
            take_ownership=not options.disable_take_ownership,
            skip_schema_validation=options.disable_schema_validation,
        ),
    ]


def _next_revision(last: Record | None) -> int:
    return int(last.body.get("version", 0) if last else 0) + 1


def _timeout(release: HelmRelease, action: Action) -> str:
    return f"--timeout={durations.format(release.timeout(action))}"


def _wait_flags(release: HelmRelease, options: InstallUpgradeOptions | Rollback) -> list[str]:
    for_jobs = not options.disable_wait and not options.disable_wait_for_jobs
    return [_wait(release, disabled=options.disable_wait), *_flags(wait_for_jobs=for_jobs)]


def _wait(release: HelmRelease, *, disabled: bool) -> str:
    if disabled:
        return "--wait=hookOnly"
    strategy = release.spec.wait_strategy
    return "--wait=legacy" if strategy and strategy.name == "legacy" else "--wait=watcher"


def _apply_flags(*, server_side: bool, force: bool) -> list[str]:
    if server_side:
        return ["--server-side=true", "--force-conflicts"]
    return ["--server-side=false", *_flags(force_replace=force)]


def _flags(**switches: bool) -> list[str]:
    return [f"--{name.replace('_', '-')}" for name, on in switches.items() if on]
