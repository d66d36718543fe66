"""Names a chart by its content, so that a leader's and a follower's can be compared."""

import contextlib
from typing import Self

from helmrunner.api.base import Model
from helmrunner.formats.semver import Version
from helmrunner.release.record import Record


class ChartId(Model):
    name: str
    version: str
    """As released, with any digest or generation that the source has appended."""
    content: str = ""
    """`FILES.VALUES`, the digests of its files and of its `values.yaml`. Empty if unknown.

    The second is left out where `valuesFiles` has replaced that file.
    """
    tag: str = ""
    """The Git or OCI tag that it was fetched by."""

    @classmethod
    def of(cls, stored: Record) -> Self:
        """The chart of a revision."""
        chart = cls(name=stored.chart.get("name", ""), version=str(stored.chart.get("version", "")))
        if stored.has_copied_labels:
            return chart
        return chart.replace(content=stored.chart_content, tag=tag_in(stored.source_revision))

    def has_content_of(self, other: "ChartId") -> bool:
        files, _, values = self.content.partition(".")
        other_files, _, other_values = other.content.partition(".")
        same_values = not (values and other_values) or values == other_values
        return bool(files) and files == other_files and same_values

    def is_version_of(self, other: "ChartId") -> bool:
        """Whether name and version are the same, apart from what sources append."""
        return (self.name, self.plain_version) == (other.name, other.plain_version)

    def is_probably(self, other: "ChartId") -> bool:
        """Goes by the content, or by the whole version if either's content is unknown."""
        if self.content and other.content:
            return self.has_content_of(other)
        return (self.name, self.version) == (other.name, other.version)

    def is_older_than(self, other: "ChartId") -> bool:
        if self.name == other.name and self.version != other.version:
            with contextlib.suppress(ValueError):
                return Version.parse(self.version) < Version.parse(other.version)
        return False

    @property
    def plain_version(self) -> str:
        return self.version.partition("+")[0]

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"


def tag_in(source_revision: str) -> str:
    """The tag in a record's `source-revision` label, such as `v1.2.0_0123456789ab`."""
    return source_revision.rpartition("_")[0]


def without_values(content: str) -> str:
    return content.partition(".")[0]
