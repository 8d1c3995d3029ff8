"""A server that answers every read at once, to show how long a tail of latency the machine itself has."""

import asyncio
import sys

import uvloop


class Empty(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, _: bytes) -> None:
        self.transport.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}")


async def serve(port: int) -> None:
    await (await asyncio.get_running_loop().create_server(Empty, "127.0.0.1", port, backlog=2048)).serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[-1])))
