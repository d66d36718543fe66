"""What a decision needs to know of a release's newest record, without the record's bulk."""

from dataclasses import dataclass, field

from helmrunner.api.resources import Key
from helmrunner.api.status import Snapshot
from helmrunner.release.rollout.charts import ChartId


@dataclass(frozen=True)
class Observation:
    snapshot: Snapshot
    """The record, hashed as the status's newest snapshot is."""
    resource_version: str = ""
    owner: Key | None = None
    pinned_to: str = ""
    """The source revision that a sync chose for it, as its label spells that."""
    preserved: dict[str, str] = field(default_factory=dict)
    """Caches, by the digest of some values, the digest that `preserveValues` would give them."""
    owner_uid: str = ""
    since_deployed: int = 0
    """How many revisions have been made since the deployed one, or in all if there is none."""
    chart: ChartId | None = None
