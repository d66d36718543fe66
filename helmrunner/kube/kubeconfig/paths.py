"""Resolves a kubeconfig's paths against the folder of its file."""

import os
from pathlib import Path

from helmrunner.kube.kubeconfig import fields
from helmrunner.kube.kubeconfig.fields import Section

_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


def resolve(section: Section, directory: Path) -> Section:
    """Makes paths absolute. As in Go, `..` is taken off the text, without following links."""

    def absolute(parent: Section, name: str) -> Section:
        path = fields.text(parent, name)
        return parent | {name: os.path.normpath(directory / path)} if path else parent

    for name in _FIELDS:
        section = absolute(section, name)
    if os.sep in fields.text(plugin := fields.section(section, "exec"), "command"):
        section = section | {"exec": absolute(plugin, "command")}
    return section
