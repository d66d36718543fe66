"""Helm's post-renderer: passes the stream to the runner over an inherited socket."""

import socket
import sys

if __name__ == "__main__":
    with socket.socket(fileno=int(sys.argv[1])) as runner:
        runner.setblocking(True)
        runner.sendall(sys.stdin.buffer.read())
        runner.shutdown(socket.SHUT_WR)
        # An empty answer means failure, to Helm as well.
        sys.stdout.buffer.write(runner.makefile("rb").read())
