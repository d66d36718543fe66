from helmrunner.sources.manifests import folder

MANIFEST = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: axes}
immutable: no
data:
  y: top
  NO: Norge
  8080: web
"""


async def test_words_are_text_as_keys_and_booleans_as_values(tmp_path, tools):
    (tmp_path / "axes.yaml").write_text(MANIFEST)
    (found,) = await folder.build(tmp_path, ".", kustomize=tools / "kustomize")
    assert found["data"] == {"y": "top", "NO": "Norge", "8080": "web"}
    assert found["immutable"] is False
