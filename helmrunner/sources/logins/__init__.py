"""The Docker and Helm logins of the user who runs a command."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class UserLogins:
    """Lets a source that has no credentials use them."""

    has_cluster: bool = False
    """Whether a Secret that is not found is known to be missing for the release too."""
