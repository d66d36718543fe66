import asyncio

import pytest

from helmrunner.sources.manifests import folder as folders
from helmrunner.sources.manifests.errors import ManifestError


class Source:
    def __init__(self, root, kustomize):
        self.root = root
        self.kustomize = kustomize

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def build(self, folder=""):
        return asyncio.run(folders.build(self.root, folder, kustomize=self.kustomize))

    def names(self, folder=""):
        return [obj["metadata"]["name"] for obj in self.build(folder)]

    def refusal(self, folder=""):
        with pytest.raises(ManifestError) as caught:
            self.build(folder)
        assert "hunter2" not in str(caught.value)
        assert str(self.root.parent) not in str(caught.value)
        return caught.value


@pytest.fixture
def source(tmp_path, tools):
    (tmp_path / "source").mkdir()
    return Source(tmp_path / "source", tools / "kustomize")
