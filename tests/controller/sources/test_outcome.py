import itertools

from helmrunner.api.sources import Artifact, HelmChart
from helmrunner.controller.sources import outcome
from helmrunner.sources.errors import SourceError
from tests.support import sources


def step(chart, wanted, event):
    """`wanted` numbers the spec, apart from `suspend`. An artifact's revision records it."""
    if event in ("edit", "suspend"):
        metadata = chart.metadata.replace(generation=chart.metadata.generation + 1)
        chart = chart.replace(metadata=metadata)
    if event == "suspend":
        return chart.replace(status=outcome.suspended(chart))
    if event == "succeed":
        artifact = Artifact(path="", url="", digest="", last_update_time="", revision=str(wanted))
        fetched = outcome.Fetched(artifact, "Succeeded", "", "", "")
        return chart.replace(status=outcome.succeeded(chart, fetched))
    if event in ("fail", "stall"):
        error = SourceError("Failed", "cause", retryable=event == "fail")
        return chart.replace(status=outcome.failed(chart, error))
    return chart


def test_an_artifact_is_never_usable_for_a_spec_that_failed():
    moves = [(e,) for e in ("succeed", "fail", "stall", "suspend")]
    moves += [("edit", e) for e in ("succeed", "fail", "stall")]
    for history in itertools.product(moves, repeat=4):
        chart, wanted = HelmChart.parse(sources.chart()), 0
        for event in itertools.chain(*history):
            wanted += event == "edit"
            chart = step(chart, wanted, event)
            if outcome.is_usable(chart):
                assert chart.status.artifact.revision == str(wanted), history


def test_an_outage_or_a_suspension_leaves_the_artifact_usable():
    chart = HelmChart.parse(sources.chart())
    for event in ("succeed", "fail", "suspend", "suspend"):
        chart = step(chart, 0, event)
        assert outcome.is_usable(chart)
