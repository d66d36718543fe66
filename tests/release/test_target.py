import pytest

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.release import target
from helmrunner.release.target import Target

UNUSED = ("digest", "status", "chartVersion", "configDigest", "firstDeployed", "lastDeployed")


def release(spec, **status):
    common = dict.fromkeys(UNUSED, "") | {"name": "web", "namespace": "apps"}
    charts = {1: "old", 2: "web"}
    history = [common | {"version": v, "chartName": name} for v, name in charts.items()]
    return HelmRelease.parse(
        {
            "metadata": {"name": "web", "namespace": "apps"},
            "spec": {"interval": "1m", **spec},
            "status": {"storageNamespace": "apps", "history": history, **status},
        }
    )


@pytest.mark.parametrize(
    ("spec", "chart", "change"),
    [
        ({}, "web", None),
        ({"storageNamespace": "apps", "releaseName": "web"}, "web", None),
        ({"storageNamespace": "other"}, "web", "storage namespace"),
        ({"targetNamespace": "other", "releaseName": "web"}, "web", "release namespace"),
        ({"targetNamespace": "apps"}, "web", "release name"),
        ({"releaseName": "other"}, "web", "release name"),
        ({}, "old", "chart name"),
        ({"upgrade": {"chartNameChangeStrategy": "InPlaceUpdate"}}, "api", None),
    ],
)
def test_change(spec, chart, change):
    assert target.change_of(release(spec), chart) == change


def test_the_current_target_comes_from_the_status():
    given = release({"targetNamespace": "prod", "storageNamespace": "helm"})
    assert Target.current(given) == Target("web", "apps", "apps")
    assert Target.desired(given) == Target("prod-web", "prod", "helm")


@pytest.mark.parametrize("status", [{"history": []}, {"storageNamespace": ""}])
def test_nothing_moves_before_the_first_release(status):
    given = release({"releaseName": "other"}, **status)
    assert (Target.current(given), target.change_of(given, "api")) == (None, None)
