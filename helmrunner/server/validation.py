"""Whether a HelmRelease that is about to be written can be released."""

from helmrunner.api.helmrelease import HelmRelease
from helmrunner.server.context import Grant


async def check(grant: Grant, release: HelmRelease, *, source: bool) -> list[str]:
    """Returns warnings. Raises for what the source lacks."""
    deputy = grant.server.deputy
    deputy.check_references(release)
    if source:
        await deputy.check_source(release)
    return []
