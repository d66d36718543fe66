import socket

from helmrunner.server import process
from helmrunner.server.settings import Settings


def test_connections_send_small_writes_at_once(tmp_path):
    settings = Settings(cache_dir=tmp_path, tools=tmp_path, host="127.0.0.1", port=0)
    with (
        process._listen(settings) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as accepted,
    ):
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
