"""Names the files that no cluster uses, since a preview without them could mislead."""

from collections.abc import Sequence

from helmrunner.files.selection import chart_of
from helmrunner.repository.checkout import Checkout
from helmrunner.repository.cluster import ClusterFiles, listed
from helmrunner.repository.start import Start


def never_applied(
    checkout: Checkout, starts: Sequence[Start], clusters: Sequence[ClusterFiles]
) -> list[str]:
    if any(each.errors or each.failed for each in clusters):
        return []
    files = {file for each in starts for file in each.candidates}
    inside = (file for file in files if file.is_relative_to(checkout.root))
    names = unread(sorted(str(file.relative_to(checkout.root)) for file in inside), clusters)
    what = "file(s) with a HelmRelease or a Kustomization"
    return [f"no cluster applies {len(names)} {what}: {listed(names)}"] if names else []


def never_read(
    checkout: Checkout, edited: Sequence[str], clusters: Sequence[ClusterFiles]
) -> list[str]:
    if any(each.errors for each in clusters):
        return []
    root, names = checkout.root, []
    for name in unread([each for each in edited if each.endswith((".yaml", ".yml"))], clusters):
        is_manifest = (root / name).is_file() and b"apiVersion" in (root / name).read_bytes()
        names += [name] if is_manifest and not chart_of(root, name) else []
    what = "changed manifest(s) are not used by what -f names"
    return [f"{len(names)} {what}: {listed(names)}"] if names else []


def unread(names: Sequence[str], clusters: Sequence[ClusterFiles]) -> list[str]:
    return [name for name in names if not any(name in each.read for each in clusters)]
