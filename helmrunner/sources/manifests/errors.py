"""Why manifests could not be read."""


class ManifestError(Exception):
    """The message names a file and a line, and never quotes a value."""

    def __init__(self, message: str, *, absent: bool = False) -> None:
        super().__init__(message)
        self.absent = absent
        """The folder is missing, or has no object."""


class EncryptedError(ManifestError):
    def __init__(self, file: str) -> None:
        super().__init__(f"{file}: encrypted with SOPS, which helmrunner does not decrypt")
        self.file = file
