"""Unlocks a release whose Helm process died, and left the newest record `pending-*`."""

from helmrunner.helm.storage import Storage
from helmrunner.release.record import Record


async def unlock(storage: Storage, pending: Record) -> Record:
    """Marks the record as failed, because Helm refuses to act while one is pending."""
    description = f"Release unlocked from stale '{pending.status}' state"
    return await storage.mark_failed(pending, description)
