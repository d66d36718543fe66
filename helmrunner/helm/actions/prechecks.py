"""What an action and a preview both refuse before Helm renders anything."""

from helmrunner.helm.errors import ActionAborted
from helmrunner.release.record import Record
from helmrunner.release.target import Target
from helmrunner.release.values import Values


def check_values(values: Values) -> None:
    if values.inexact:
        raise ActionAborted(
            f"the number that a Secret gives for {values.inexact[0]} would reach the chart as a "
            "float, such as 1.2e+07; set literal: true on the reference to pass it as a string"
        )


def check_namespace(target: Target, last: Record | None) -> None:
    """Helm would change or delete objects of the same names in the wrong namespace."""
    if last and last.namespace != target.namespace:
        raise ActionAborted(
            f"a release of this name is stored in {target.storage_namespace} already, "
            f"with its objects in namespace {last.namespace}"
        )
