import asyncio
import socket

import uvicorn

from helmrunner.server.http import read_timeout

GET = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"


async def test_only_requests_that_never_arrive_are_given_up():
    others_ended = asyncio.Event()

    async def app(scope, receive, send):
        while (await receive()).get("more_body"):
            pass
        if scope["path"] == "/slow":
            await others_ended.wait()
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    async def answers(sent):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writer.write(sent)
        received = await reader.read()  # Until the server hangs up.
        writer.close()
        return received.count(b"HTTP/1.1 204")

    options = {"timeout_keep_alive": 1, "lifespan": "off", "ws": "none", "log_config": None}
    server = uvicorn.Server(uvicorn.Config(app, http=read_timeout.ReadTimeoutProtocol, **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            async with asyncio.timeout(30):
                slow = asyncio.create_task(answers(GET.replace(b"/ ", b"/slow ")))
                half_a_body = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{"
                stuck = [b"", GET[:-2], half_a_body, GET + half_a_body]
                assert await asyncio.gather(*map(answers, stuck)) == [0, 0, 0, 1]
                others_ended.set()
                assert await slow == 1
        finally:
            server.should_exit = server.force_exit = True
            await serving
