"""The reasons of conditions and events that several modules share. Most of them are Flux's."""

ARTIFACT_FAILED = "ArtifactFailed"
AWAITING_TAKEOVER = "AwaitingTakeover"
CHILDREN_REMAIN = "ChildrenRemain"
DEPENDANTS_REMAIN = "DependantsRemain"
LEADERS_OVERRIDDEN = "LeadersOverridden"
DEPENDENCY_NOT_READY = "DependencyNotReady"
HEALTH_CHECK_CANCELED = "HealthCheckCanceled"
HELM_CHART_CONFIGURED = "HelmChartConfigured"
HELM_CHART_CREATED = "HelmChartCreated"
HELM_CHART_DELETED = "HelmChartDeleted"
INVALID_CEL_EXPRESSION = "InvalidCELExpression"
PENDING_RELEASE = "PendingRelease"
RECONCILE_ERROR = "ReconcileError"
RELEASE_NAME_TAKEN = "ReleaseNameTaken"
RETRIES_EXCEEDED = "RetriesExceeded"
SOURCE_NOT_READY = "SourceNotReady"
STATE_ERROR = "StateError"

# Parts of messages that readers must recognize, since no reason tells these cases apart. Flux
# writes the same words, and stored statuses and events have them, so they must not change.
SOURCE_BEING_FETCHED = "latest generation of object has not been reconciled"
HELM_LOG_HEADING = "\n\nLast Helm logs:\n\n"
