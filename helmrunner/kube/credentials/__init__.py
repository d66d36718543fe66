"""Sources of the Authorization header and of client certificates."""

from helmrunner.kube.credentials.base import Credentials, Login, RotatingCredentials
from helmrunner.kube.credentials.exec_plugin import ExecPlugin
from helmrunner.kube.credentials.files import TokenFile

__all__ = ["Credentials", "ExecPlugin", "Login", "RotatingCredentials", "TokenFile"]
