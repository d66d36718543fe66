"""The reasons of conditions and events that several modules share. Most of them are Flux's."""

ARTIFACT_FAILED = "ArtifactFailed"
DEPENDANTS_REMAIN = "DependantsRemain"
INVALID_CEL_EXPRESSION = "InvalidCELExpression"
SOURCE_NOT_READY = "SourceNotReady"
DEPENDENCY_NOT_READY = "DependencyNotReady"

# Parts of messages that readers must recognize, since no reason tells these cases apart. Flux
# writes the same words, and stored statuses and events have them, so they must not change.
HELM_CHART_CONFIGURED = "HelmChartConfigured"
HELM_CHART_CREATED = "HelmChartCreated"
HELM_CHART_DELETED = "HelmChartDeleted"
SOURCE_BEING_FETCHED = "latest generation of object has not been reconciled"
HELM_LOG_HEADING = "\n\nLast Helm logs:\n\n"
AWAITING_TAKEOVER = "AwaitingTakeover"
CHILDREN_REMAIN = "ChildrenRemain"
HEALTH_CHECK_CANCELED = "HealthCheckCanceled"
PENDING_RELEASE = "PendingRelease"
RECONCILE_ERROR = "ReconcileError"
RETRIES_EXCEEDED = "RetriesExceeded"
STATE_ERROR = "StateError"
