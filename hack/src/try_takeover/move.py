"""Moves Flux's releases to helmrunner and back.

No move may make a revision, touch an object or change Ready, and every field that an upgrade
drops after a move must go.
"""

from pathlib import Path

from releases import Releases
from trial import Trial


def run(trial: Trial, releases: Releases, record: Path | None) -> None:
    with trial.source_controller():
        with trial.helm_controller():
            releases.release(f"Flux installs {len(releases.names)} releases", "ab")
            releases.stall("stalled", "ab")
        if record:
            releases.record(record)
        before = releases.observe()
        with trial.helmrunner("external"):
            releases.carry_on("helmrunner takes over", before)
            releases.release("helmrunner upgrades, dropping a field of Flux's", "bc")
            releases.stall("stalled-later", "bc")
        before = releases.observe()
        with trial.helm_controller():
            releases.carry_on("Flux takes back", before)
            releases.release("Flux upgrades, dropping a field of each controller's", "d")
    before = releases.observe()
    with trial.helmrunner("builtin"):
        releases.carry_on("helmrunner takes over the sources too", before)
    with trial.source_controller(), trial.helm_controller():
        releases.carry_on("Flux takes back releases and sources", before)
