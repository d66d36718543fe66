from helmrunner.release.objects import api_mapping, manifest
from helmrunner.release.objects.api_mapping import Api

UNTOUCHED = "---\n# Source: a.yaml\napiVersion: v1\nkind: ConfigMap\ndata:\n  a: |\n    ---\n"
OLD = '---\n# Source: b.yaml\nkind: "Ingress"\napiVersion: extensions/v1beta1\nspec: {a: "1"}\n'
GONE = "---\napiVersion: policy/v1beta1\nkind: PodSecurityPolicy\n"
SUCCESSORS = {
    Api("extensions/v1beta1", "Ingress"): "networking.k8s.io/v1",
    Api("policy/v1beta1", "PodSecurityPolicy"): None,
}


def test_only_documents_of_removed_apis_change():
    text = api_mapping.mapped(GONE + UNTOUCHED + OLD, SUCCESSORS)
    assert text.startswith(UNTOUCHED + "---\n# Source: b.yaml\n")
    assert manifest.parse(text)[1:] == [
        {"kind": "Ingress", "apiVersion": "networking.k8s.io/v1", "spec": {"a": "1"}}
    ]


def test_a_hook_of_a_kind_that_is_gone_is_dropped():
    body = {"manifest": "", "hooks": [{"manifest": GONE[4:]}, {"manifest": UNTOUCHED[4:]}]}
    api_mapping.rewrite(body, SUCCESSORS)
    assert body["hooks"] == [{"manifest": UNTOUCHED[4:]}]


def test_kinds_that_left_the_extensions_group_are_followed():
    assert Api("extensions/v1beta1", "Ingress").group_today == "networking.k8s.io"
    assert Api("example.com/v1", "Ingress").group_today == "example.com"
