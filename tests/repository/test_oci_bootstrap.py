"""A repository that pushes only one of its folders as the bootstrap source."""

import subprocess

import pytest

from helmrunner.repository.reader import Request, read_repository

KUSTOMIZATION = """\
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: apps, namespace: flux-system}
spec:
  interval: 1h
  prune: true
  path: ./apps
  sourceRef: {kind: OCIRepository, name: flux-system}
  postBuild: {substitute: {n: eu}}
"""
CONFIG_MAP = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: web, namespace: apps}
data: {rule: "${n}-${1}-$${2}"}
"""


@pytest.mark.parametrize("start", [".", "kubernetes", "kubernetes/clusters/main"])
async def test_its_paths_start_at_that_folder(tools, tmp_path, start):
    root = tmp_path / "checkout"
    subprocess.run(["git", "init", "--quiet", root], check=True)
    for name, text in {"clusters/main/ks.yaml": KUSTOMIZATION, "apps/web.yaml": CONFIG_MAP}.items():
        (root / "kubernetes" / name).parent.mkdir(parents=True)
        (root / "kubernetes" / name).write_text(text)
    request = Request([str(root / start)], tools / "kustomize", tmp_path / "cache")
    async with read_repository(request) as repository:
        (cluster,) = await repository.clusters()
    assert cluster.errors == ()
    assert [each.body.get("data") for each in cluster.applied.values()] == [
        None,
        {"rule": "eu--${2}"},
    ]
