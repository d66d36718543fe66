"""Why the controller itself gives up."""


class StartError(Exception):
    """The controller cannot start, for a reason that its user can mend."""


class LeadershipLost(Exception):
    """The controller has stopped, because another one may be acting on its releases."""


class ResourceVersionRegressed(Exception):
    """The cluster is older than what the controller has seen of it, so it must start afresh."""
