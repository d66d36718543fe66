"""The projects that apply to a namespace, and violations of their rules."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from helmrunner.api.project import LabelRequirement, ReleaseProject
from helmrunner.api.resources import Object
from helmrunner.api.selectors import Labels
from helmrunner.release.objects.manifest import ObjectId
from helmrunner.release.projects import patterns

# These are reasons of the Ready condition.
VIOLATION = "ProjectViolation"
UNREADABLE = "ProjectsUnreadable"

_NAMED_IN_MESSAGE = 10


@dataclass(frozen=True)
class Violation:
    project: str
    rule: str
    """The project's field, such as `spec.deniedKinds`."""
    subject: str
    """The object, the source or the field of the HelmRelease that breaks it."""
    why: str
    id: ObjectId | None = field(default=None, compare=False, repr=False)
    """The object's id, if the subject is an object of the release. It is never masked."""

    @property
    def finding(self) -> str:
        return f"breaks {self.rule} of ReleaseProject '{self.project}': {self.why}"

    def __str__(self) -> str:
        return f"{self.subject} {self.finding}"

    def masked(self, mask: Callable[[str], str]) -> "Violation":
        """The violation with secrets masked, since a chart may put one into an object's name."""
        return replace(self, subject=mask(self.subject), why=mask(self.why))

    def dump(self) -> Object:
        parts = {"project": self.project, "rule": self.rule, "subject": self.subject}
        return parts | {"why": self.why, "message": str(self)}

    @classmethod
    def parse(cls, data: Object) -> "Violation":
        return cls(data["project"], data["rule"], data["subject"], data["why"])


@dataclass(frozen=True)
class ProjectSet:
    """The projects of one namespace. It is false for a namespace outside any project."""

    projects: tuple[ReleaseProject, ...] = ()
    """The projects that select the namespace, sorted by name. All of them apply."""
    every: tuple[ReleaseProject, ...] = field(default=(), compare=False, repr=False)
    """Every project in the cluster."""

    @classmethod
    def of(cls, every: Iterable[ReleaseProject], namespace: str, labels: Labels) -> "ProjectSet":
        known = tuple(sorted(every, key=lambda project: project.key))
        return cls(tuple(each for each in known if selects(each, namespace, labels)), known)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(project.metadata.name for project in self.projects)

    @property
    def requires_signatures(self) -> bool:
        return any(project.spec.signing_keys for project in self.projects)

    def __bool__(self) -> bool:
        return bool(self.projects)


def selects(project: ReleaseProject, namespace: str, labels: Labels) -> bool:
    selection = project.spec.namespaces
    if any(patterns.matches(name, namespace) for name in selection.names):
        return True
    if (selector := selection.selector) is None:
        return False
    # The API server gives every namespace this label, even if a manifest leaves it out.
    labels = {**labels, "kubernetes.io/metadata.name": namespace}
    has_labels = selector.match_labels.items() <= labels.items()
    return has_labels and all(_holds(each, labels) for each in selector.match_expressions)


def need_labels(every: Iterable[ReleaseProject]) -> bool:
    return any(project.spec.namespaces.selector is not None for project in every)


def describe(violations: Sequence[Violation]) -> str:
    more = len(violations) - _NAMED_IN_MESSAGE
    named = "; ".join(map(str, violations[:_NAMED_IN_MESSAGE]))
    return named + (f"; and {more} more" if more > 0 else "")


def _holds(requirement: LabelRequirement, labels: Labels) -> bool:
    if requirement.operator in ("In", "NotIn"):
        return (labels.get(requirement.key) in requirement.values) == (requirement.operator == "In")
    return (requirement.key in labels) == (requirement.operator == "Exists")
