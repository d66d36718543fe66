import os
import stat
import subprocess
import threading
from pathlib import Path

import pytest

from helmrunner.kube import certificates, tls


@pytest.fixture(autouse=True, params=["as it is", "without memfd"])
def system(request, monkeypatch):
    if request.param == "without memfd":
        monkeypatch.delattr(os, "memfd_create", raising=False)


def test_a_private_file_can_be_read_again_and_is_on_no_disk():
    content, threads = os.urandom(300_000), set(threading.enumerate())
    with tls.private_file(content) as name:
        path = Path(name)
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert path.is_fifo() or "memfd:" in str(path.readlink())
        for _ in range(20):
            assert path.read_bytes() == content
    assert not path.exists()
    for thread in set(threading.enumerate()) - threads:
        thread.join(30)
        assert not thread.is_alive()


def test_openssl_reads_a_key_pair():
    one, other = certificates.authority("one"), certificates.authority("other")
    assert tls.is_key_pair(one.certificate, one.key)
    assert not tls.is_key_pair(one.certificate, other.key)


def test_ssh_reads_a_key():
    with tls.private_file(certificates.authority("one").key) as path:
        public = subprocess.check_output(["ssh-keygen", "-y", "-f", path], timeout=60)
    assert public.startswith(b"ecdsa-sha2-nistp256 ")
