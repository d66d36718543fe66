"""Real GnuPG keys, for signing commits and tags."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from helmrunner.tools import pinned
from tests.support.programs import Program

PAST = "--faked-system-time=20200101T000000!"


class Keyring:
    def __init__(self, programs, home):
        self.home = home
        self.environment = {"GNUPGHOME": str(home), "PATH": f"{programs}:{os.environ['PATH']}"}
        options = ["--batch", "--pinentry-mode=loopback", "--passphrase="]
        self.gpg = Program([str(programs / "gpg"), *options], self.environment)

    def generate(self, name, *options, algorithm="ed25519", expires="never"):
        """Gives the fingerprint."""
        status = self.gpg(
            *options, "--status-fd=1", "--quick-generate-key", name, algorithm, "sign", expires
        )
        return next(line for line in status.splitlines() if "KEY_CREATED" in line).split()[3]

    def public(self, *fingerprints):
        return self.gpg("--armor", "--export", *fingerprints)

    def revoke(self, fingerprint):
        certificate = (self.home / "openpgp-revocs.d" / f"{fingerprint}.rev").read_text()
        self.gpg("--import", input=certificate.replace(":-----BEGIN", "-----BEGIN"))

    def lend(self, repository):
        """Lets a test's repository sign with `sign=<fingerprint>`."""
        repository.git.environment |= self.environment

    @contextlib.contextmanager
    def in_the_past(self):
        settings = self.home / "gpg.conf"
        settings.write_text("faked-system-time 20200101T120000!\n")
        yield
        settings.unlink()


@contextlib.contextmanager
def keyring():
    found = shutil.which("gpg")
    programs = Path(found).parent if found else pinned.install({"gnupg": "2.5.18"})
    # Pytest's own folders are too long for the agent's socket.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        ring = Keyring(programs, Path(home))
        try:
            yield ring
        finally:
            Program([str(programs / "gpgconf")], ring.environment)("--kill", "all")
