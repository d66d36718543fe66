import pytest

from helmrunner.sources.manifests import source_files
from helmrunner.sources.manifests.errors import ManifestError
from helmrunner.sources.manifests.source_files import SourceFiles


def names(source, *, strict):
    tree = SourceFiles(source.root, confined=True)
    return [tree.name(path) for path in source_files.walk(tree, tree.root, strict=strict)]


@pytest.mark.parametrize("strict", [True, False])
def test_it_skips_hidden_files_and_charts_and_stops_at_a_kustomization(source, strict):
    taken = ["a.yaml", "b/c.JSON", "overlay/kustomization.yaml", "z.yml"]
    skipped = [".hidden.yaml", "notes.txt", "chart/Chart.yaml", "overlay/patch.yaml"]
    source.write(dict.fromkeys(taken + skipped, ""))
    (source.root / "b/loop").symlink_to("..")
    assert names(source, strict=strict) == taken


def test_only_a_strict_walk_takes_a_linked_file_once(source):
    source.write({"a.yaml": ""})
    (source.root / "b.yaml").symlink_to("a.yaml")
    assert names(source, strict=True) == ["a.yaml"]
    assert names(source, strict=False) == ["a.yaml", "b.yaml"]


def test_only_a_strict_walk_refuses_a_broken_link(source):
    (source.root / "docs").symlink_to("gone")
    assert names(source, strict=False) == []
    with pytest.raises(ManifestError, match="docs: a link that leads nowhere"):
        names(source, strict=True)
