"""Gives bytes a path without writing them to a disk, on systems that lack memfd, such as macOS."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def serving(content: bytes) -> Iterator[Path]:
    """A path from which our user can read `content` any number of times, one reader at a time."""
    with tempfile.TemporaryDirectory() as folder:
        path, spare, lock = Path(folder, "pipe"), Path(folder, "spare"), threading.Lock()

        def serve_one() -> None:
            with os.fdopen(os.open(path, os.O_WRONLY), "wb") as pipe:
                with lock:
                    path.stat()  # This raises once the path has been removed.
                    # The next reader gets a new pipe, or this one might never see the end.
                    os.mkfifo(spare, 0o600)
                    spare.replace(path)
                pipe.write(content)

        def serve() -> None:
            with contextlib.suppress(FileNotFoundError):
                while True:
                    with contextlib.suppress(BrokenPipeError):  # ssh opens a key to see its mode.
                        serve_one()

        os.mkfifo(path, 0o600)
        thread = threading.Thread(target=serve, name="pipe", daemon=True)
        thread.start()
        try:
            yield path
        finally:
            with lock:
                reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # This wakes the thread.
                path.unlink()
            thread.join(0.1)
            os.close(reader)
