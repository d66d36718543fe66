"""Which HelmRelease a Helm release belongs to, when several name it."""

from collections.abc import Hashable, Iterable, Iterator

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.resources import Key
from helmrunner.release.target import Target


def names(release: HelmRelease, target: Target) -> bool:
    """Whether its spec or its status names the target. If so, its label on a record decides."""
    return _place(target) in _places(release)


def rival_of(release: HelmRelease, target: Target, others: Iterable[HelmRelease]) -> Key | None:
    """The one of `others` that comes before the release, where no record's label decides."""
    wanted, place = address(release, target), _place(target)
    rivals = [e for e in others if e.key != release.key and wanted in addresses(e)]
    first = min([release, *rivals], key=lambda each: _rank(each, place))
    return None if first is release else first.key


def address(release: HelmRelease, target: Target) -> Hashable:
    """Identifies a Helm release across clusters."""
    return _cluster(release), *_place(target)


def addresses(release: HelmRelease) -> Iterator[Hashable]:
    return ((_cluster(release), *place) for place in _places(release))


def _place(target: Target) -> tuple[str, str]:
    return target.storage_namespace, target.name


def _places(release: HelmRelease) -> set[tuple[str, str]]:
    return {_place(each) for each in (Target.desired(release), Target.current(release)) if each}


def _cluster(release: HelmRelease) -> Hashable:
    remote = release.spec.kube_config
    return (release.metadata.namespace, str(remote.dump())) if remote else None


def _rank(release: HelmRelease, place: tuple[str, str]) -> tuple[bool, str, str]:
    """Orders by who has released, then by age. In a tie, the first to label a record wins."""
    current = Target.current(release)
    has_released = current is not None and _place(current) == place
    created = release.metadata.creation_timestamp
    return not has_released, created, str(release.key) if has_released else ""
