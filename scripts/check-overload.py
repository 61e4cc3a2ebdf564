#!/usr/bin/python3
"""Overloads a fresh meta-broker under a memory cap, once in each way, and checks that another VO is still served.

    check-overload.py GRIDMOOT [TRIAL]...

GRIDMOOT is a release build. No site is started, so no job runs.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

CAP_MB = 2048
LARGE = {"command": ["x"] + ["a" * 100_000] * 10}


def encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def chain(tasks: int, padding: int = 0) -> bytes:
    command = ["true", "a" * padding]
    return encode({"tasks": {f"t{n}": {"command": command, "after": [f"t{n - 1}"][:n]} for n in range(tasks)}})


def pipeline(tasks: int) -> bytes:
    """Each task reads the outputs of the two before it."""

    def task(n: int) -> object:
        inputs = [{"path": f"{m}", "task": f"t{m}", "output": "o"} for m in range(max(n - 2, 0), n)]
        return {"command": ["true"], "inputs": inputs, "outputs": [{"path": "o"}]}

    return encode({"tasks": {f"t{n}": task(n) for n in range(tasks)}})


class Server:
    def __init__(self, program: str, folder: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = free.getsockname()
        os.chmod(folder, 0o711)
        limits = ["prlimit", f"--data={CAP_MB << 20}", "--core=0", "--nofile=1024:"]
        meta = [program, "meta", "--dir", f"{folder}/meta", "--listen", f"127.0.0.1:{self.address[1]}"]
        self.process = subprocess.Popen(limits + meta, env=os.environ | {"GRIDMOOT_LOG": "error"})
        self.open: list[socket.socket] = []
        self.token = ""
        while self.process.poll() is None:
            try:
                self.call("/readyz")
                break
            except OSError:
                time.sleep(0.1)
        self.token = Path(folder, "meta/admin.token").read_text().strip()
        self.call("/v1/sites", {"name": "awaited"})
        self.token, self.other = [self.call("/v1/vos", {"name": name})["token"] for name in ("greedy", "other")]

    def call(self, path: str, body: object = None) -> Any:
        url, data = f"http://127.0.0.1:{self.address[1]}{path}", encode(body) if body else None
        request = urllib.request.Request(url, data, {"Authorization": f"Bearer {self.token}"})
        return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))

    async def send(self, route: str, body: bytes = b"", then: str = "peek") -> str:
        """Then it peeks at the answer and reads no more, stalls before its last byte, waits, or leaves."""
        loop, stream = asyncio.get_running_loop(), socket.socket()
        stream.setblocking(False)
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self.open.append(stream)
        headers = f"Host: a\r\nAuthorization: Bearer {self.token}\r\nContent-Length: {len(body)}\r\n"
        head = f"{route} HTTP/1.1\r\n{headers}\r\n".encode()
        try:
            await loop.sock_connect(stream, self.address)
            await loop.sock_sendall(stream, head[: -1 if then == "stall" and not body else None])
            await loop.sock_sendall(stream, memoryview(body)[: -1 if then == "stall" else None])
        except OSError:
            pass
        if then == "leave":
            await asyncio.sleep(0.1)
            stream.close()
        if then != "peek":
            return then
        answer = await asyncio.wait_for(loop.sock_recv(stream, 600), 120)
        assert answer[9:12] not in (b"429", b"503") or b"retry-after" in answer, answer
        return answer[9:12].decode()

    async def many(self, count: int, route: str, body: bytes = b"", then: str = "peek", at_once: int = 0) -> str:
        answers: Counter[str] = Counter()
        while answers.total() < count:
            answers.update(await asyncio.gather(*(self.send(route, body, then) for _ in range(at_once or count))))
        return str(dict(answers))


async def unread_pages(server: Server) -> str:
    await server.many(17, "POST /v1/jobs", encode(LARGE))
    return await server.many(150, "GET /v1/jobs")


async def unread_graphs(server: Server) -> str:
    await server.send("POST /v1/workflows", chain(100_000))
    return await server.many(12, f"GET /v1/workflows/{server.call('/v1/workflows')['workflows'][0]['id']}")


async def long_polls(server: Server) -> str:
    return await server.many(2000, f"GET /v1/jobs/{server.call('/v1/jobs', LARGE)['id']}?wait_s=60", then="wait")


async def bulky_jobs(server: Server) -> str:
    names = [f"{number:0250}" for number in range(1000)]
    job = {"command": ["x"], "params": dict.fromkeys(names, 1), "requires": {"features": names}}
    return await server.many(4000, "POST /v1/jobs", encode(job), at_once=20)


FLOWS = "POST /v1/workflows"
TRIALS: dict[str, Callable[[Server], Awaitable[str]]] = {
    "large-jobs": lambda it: it.many(600, "POST /v1/jobs", encode(LARGE)),
    "bulky-jobs": bulky_jobs,
    "largest-workflow": lambda it: it.many(1, FLOWS, chain(250_000, 200)),
    "workflow-of-files": lambda it: it.many(1, FLOWS, pipeline(250_000)),
    "large-workflows": lambda it: it.many(12, FLOWS, chain(100_000)),
    "abandoned-workflows": lambda it: it.many(30, FLOWS, chain(100_000), "leave", at_once=1),
    "dense-objects": lambda it: it.many(2, FLOWS, b'{"tasks":{"a":{"inputs":[' + b"{}," * 22_000_000),
    "dense-strings": lambda it: it.many(2, FLOWS, b'{"tasks":{"a":{"command":[' + b'"a",' * 14_000_000),
    "deep-nesting": lambda it: it.many(20, "POST /ga4gh/tes/v1/tasks", b'{"logs":' + b"[" * 100_000),
    "slow-headers": lambda it: it.many(3000, "GET /healthz", then="stall", at_once=100),
    "slow-bodies": lambda it: it.many(400, "POST /v1/jobs", encode(LARGE), "stall"),
    "idle-connections": lambda it: it.many(12_000, "GET /healthz", at_once=100),
    "unread-pages": unread_pages,
    "unread-graphs": unread_graphs,
    "long-polls": long_polls,
}


def main() -> None:
    for name in sys.argv[2:] or TRIALS:
        with tempfile.TemporaryDirectory() as folder:
            server = Server(sys.argv[1], folder)
            try:
                answers = asyncio.run(asyncio.wait_for(TRIALS[name](server), None))
                time.sleep(3)
                server.token, start = server.other, time.monotonic()
                server.call("/v1/jobs/" + server.call("/v1/jobs", LARGE)["id"])
                took = time.monotonic() - start
                peak_kb = Path(f"/proc/{server.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
                print(f"{name:<20}{int(peak_kb) >> 10:>5} MB at most; another VO took {took:.2f} s; {answers}")
            finally:
                for stream in server.open:
                    stream.close()
                server.process.terminate()
                server.process.wait()


if __name__ == "__main__":
    main()
