"""Rollouts as tables, with one row for the releases of a stage that are in the same state."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from helmrunner.cli.output import tables
from helmrunner.cli.output.tables import Cell
from helmrunner.cli.output.wording import plural
from helmrunner.operations.read.rollout.report import STOPPING, Group, Progress, Rollout, Stage

_HEADINGS = ("STAGE", "RELEASES", "VERSION", "HEALTH", "STATE", "LEFT", "MESSAGE")
_COLOURS = {"Complete": "green", "NotFound": "red", "NotVisible": "dim"}
_RELEASE_AND_CHART = re.compile(r" for release \S+ with chart \S+(?=:)")
"""A part of a failure's message that its row has already."""
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def print_rollouts(rollouts: Iterable[Rollout], *, each: bool = False) -> None:
    for index, rollout in enumerate(rollouts):
        print("\n" * bool(index) + _headline(rollout))
        rows = (row for stage in rollout.stages for row in _rows(stage, each))
        tables.Table(*_HEADINGS, indent="  ").print(rows)
        for note in rollout.notes:
            print(f"  {tables.styled(f'Note: {note}', 'dim')}")


def time_left(until: str, now: datetime) -> str:
    """The two largest units, such as `1h05m`. `due` once only the controller's check is left."""
    if not until:
        return "-"
    seconds = int((datetime.fromisoformat(until) - now).total_seconds())
    for (unit, size), (next_unit, next_size) in itertools.pairwise(_UNITS):
        if seconds >= size:
            return f"{seconds // size}{unit}{seconds % size // next_size:02}{next_unit}"
    return f"{seconds}s" if seconds > 0 else "due"


def _headline(rollout: Rollout) -> str:
    title = f"{rollout.chart or '(no chart yet)'} {rollout.version}".rstrip()
    where = f" in stage {rollout.stage}" if rollout.stage else ""
    reach = f"on {rollout.reached} of {plural(rollout.total, 'release')}"
    return (
        f"{tables.styled(title, 'bold')}  {tables.styled(*_state(rollout.state))}{where}, {reach}"
    )


def _rows(stage: Stage, each: bool) -> Iterator[list[Cell | str]]:
    for group in stage.groups:
        if each:
            yield from (_row(stage, release, [release]) for release in group.releases)
        else:
            yield _row(stage, group, group.releases)


def _row(stage: Stage, shown: Group | Progress, releases: Sequence[Progress]) -> list[Cell | str]:
    more = f" +{len(releases) - 1}" if len(releases) > 1 else ""
    version = shown.version or "-"
    return [
        str(stage.number),
        releases[0].name + more,
        f"{version} -> {shown.wanted}" if shown.wanted else version,
        tables.status_cell(shown.health if shown.version else "-"),
        _state(shown.state),
        time_left(shown.until, datetime.now(UTC)),
        _RELEASE_AND_CHART.sub("", shown.message, count=1),
    ]


def _state(word: str) -> Cell:
    colour = "red" if word in STOPPING else _COLOURS.get(word)
    return Cell(word, colour) if colour else tables.status_cell(word)
