"""The errors that end the controller."""


class StartError(Exception):
    """The controller cannot start, for a reason that its user can fix."""


class LeadershipLost(Exception):
    """The controller has stopped, because another one may be acting on its releases."""


class ResourceVersionRegressed(Exception):
    """The cluster is older than what the controller has seen of it, so it must start afresh."""
