import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.release.chart import references


@pytest.mark.parametrize(
    ("upgrade", "chart", "why"),
    [
        ({}, "demo", ""),
        ({"remediation": {"retries": 1}}, "demo", ""),
        ({"remediation": {"strategy": "uninstall"}}, "demo", ""),
        (
            {"remediation": {"strategy": "uninstall", "retries": 1}},
            "demo",
            "spec.upgrade.remediation",
        ),
        ({}, "other", "the chart name would change"),
        ({"chartNameChangeStrategy": "InPlaceUpdate"}, "other", ""),
    ],
)
def test_local_files_never_lead_to_an_uninstall(upgrade, chart, why):
    template = {"spec": {"chart": "demo", "sourceRef": {"kind": "HelmRepository", "name": "a"}}}
    spec = {"interval": "1h", "chart": template, "upgrade": upgrade}
    release = HelmRelease.parse({"metadata": {"name": "web", "namespace": "apps"}, "spec": spec})
    refusal = references.why_not_local(release, chart)
    assert refusal.startswith(why)
    assert bool(refusal) == bool(why)
