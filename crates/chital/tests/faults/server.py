"""A server that may be gone at any moment, and what a patient client does about that."""

import asyncio
import collections
import contextlib
import json
import re
import shutil
import socket

import aiohttp
import jobs
import live_files
from rig import Node, until

IS_FULL = "the disk that holds Chital's state is full"
# Kills that come faster than a run's steps look like the run's own doing.
IS_PARKED = "is not resumed by itself"


class Unacknowledged(Exception):
    """The request may have been carried out, or not."""


class Server(Node):
    """`tally` counts what has happened to it."""

    def __init__(self, folder, provider):
        super().__init__(folder, provider)
        self.process, self.is_up, self.lives, self.tally = None, asyncio.Event(), 0, collections.Counter()
        self.model, self.traces = provider, folder / "traces"
        self.traces.mkdir()
        self.traces.chmod(0o777)
        (self.traces / "idle").touch()
        shutil.copy(live_files.__file__, self.traces)
        patience = {"max_retries": 100, "retry_base_ms": 1, "stall_timeout_seconds": 1}
        # Memory waits long after a failure, so its model has none.
        self.config["models"].append(self.config["models"][0] | {"name": "steady", "model": "steady"})
        self.config["roles"] = {"memory": {"model": "steady"}}
        self.config["models"][0] |= {"context_window": 16_000, "max_tokens": 2000, **patience}
        self.config["mounts"] = [{"path": jobs.TRACES, "host": str(self.traces), "mode": "rw"}]
        self.config["permissions"] = {"execution": {"ask": ["touch *"]}}

    async def open(self):
        """The first admin has the command line's threads too."""
        await self.start("serve")
        admin = {"email": "ann@example.com", "password": "correct horse"}
        self.key, token = "", self.ready["setup_link"].rpartition("=")[2]
        async with aiohttp.request("POST", f"{self.url}/api/v1/auth/initialize", json=admin | {"token": token}) as it:
            assert it.ok, await it.text()
        self.key = (await self.run("key", "create", admin["email"])).strip()

    async def start(self, *words):
        await super().start(*words)
        self.is_up.set()

    async def kill(self):
        self.is_up.clear()
        self.lives += 1
        await super().kill()

    async def address(self):
        while not self.is_up.is_set():
            await self.is_up.wait()
        return self.url

    async def attempt(self, route, body=None, allowed=(), **more):
        """The answer's JSON or else its bytes, or None for an `allowed` status. Only a kill may break a connection."""
        (method, path), url, life = route.split(" "), await self.address(), self.lives
        headers = {"authorization": f"Bearer {self.key}"}
        try:
            async with aiohttp.request(method, url + path, json=body, headers=headers, **more) as response:
                content = await response.read()
        except (aiohttp.ClientError, ConnectionError) as error:
            assert life != self.lives, f"{route}: {error!r}"
            raise Unacknowledged from error
        if response.status == 507 and IS_FULL in content.decode():
            self.tally["requests refused for a full disk"] += 1
            await asyncio.sleep(0.1)
            raise Unacknowledged
        assert response.ok or response.status in allowed, f"{route}: {response.status} {content}"
        if response.ok:
            return json.loads(content) if response.content_type == "application/json" else content

    async def insist(self, route, body=None, allowed=()):
        """For a request that does no harm twice."""
        while True:
            with contextlib.suppress(Unacknowledged):
                return await self.attempt(route, body, allowed)

    async def journal(self, thread):
        events = []
        while page := await self.insist(
            f"GET /api/v1/threads/{thread}/events?after={events[-1]['seq'] if events else 0}"
        ):
            events += page
        return events

    async def hand_over(self, thread, job):
        await self.prepare(thread, job)
        return await self.ask_for(thread, job)

    async def prepare(self, thread, job):
        await self.insist("POST /api/threads", {"thread_id": thread, "if_exists": "do_nothing"})
        while True:
            form = aiohttp.FormData()
            form.add_field("files", jobs.upload(job).encode(), filename=f"in-{job}")
            with contextlib.suppress(Unacknowledged):
                return await self.attempt(f"POST /api/threads/{thread}/uploads", data=form)

    async def ask_for(self, thread, job):
        """The run's id, if it was acknowledged. The message is repeated only if the server has no sign of it."""
        while True:
            with contextlib.suppress(Unacknowledged):
                sent = await self.attempt(f"POST /api/v1/threads/{thread}/messages", {"text": jobs.request(job)})
                return sent["run_id"]
            known = (await self.insist(f"GET /api/v1/threads/{thread}"))["runs"] + await self.journal(thread)
            if any(it.get("text") == jobs.request(job) for it in known):
                return None

    async def approve(self, approval):
        await self.attempt(f"POST /api/v1/approvals/{approval['id']}", {"answer": "once"})
        self.tally["approvals"] += 1

    async def check_result(self, thread, job):
        assert (await self.file(thread, f"outputs/{job}-all")).decode() == jobs.files(job)[f"{job}-all"]

    async def finish(self, thread, answer=None):
        """Waits until the thread has nothing left to do. `answer` is called with each approval that it asks for."""

        async def is_over():
            standing = await self.insist(f"GET /api/v1/threads/{thread}")
            if IS_PARKED in str(standing["refused"]):
                self.tally["runs resumed by their user"] += 1
                await self.insist(f"POST /api/v1/threads/{thread}/resume", {}, allowed=[409])
                return False
            assert standing["status"] != "failed" and not standing["refused"], (standing, await self.journal(thread))
            assert self.model.faults == []
            if standing["status"] == "done":
                return not standing["runs"]
            for approval in await self.insist("GET /api/v1/approvals"):
                if approval["thread"] == thread:
                    await (answer or self.approve)(approval)
            await asyncio.sleep(0.1)

        await until(is_over, 300)

    async def frames(self, path, last_id=None, pace=None):
        """The `event`, `id` and `data` of a stream's frames, until it ends or breaks. `pace` precedes each read."""
        host, port = (await self.address()).removeprefix("http://").split(":")
        head = [f"GET {path} HTTP/1.0", f"host: {host}", f"authorization: Bearer {self.key}"]
        head += [f"last-event-id: {last_id}"] * bool(last_id)
        loop, rest = asyncio.get_running_loop(), b""
        with socket.socket() as connection, contextlib.suppress(ConnectionError):
            connection.setblocking(False)
            if pace:
                # The kernel's buffers then hold so little that the server has to wait.
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
            await loop.sock_connect(connection, (host, int(port)))
            await loop.sock_sendall(connection, "\r\n".join([*head, "", ""]).encode())
            while received := await loop.sock_recv(connection, 4096 if pace else 65536):
                *whole, rest = (rest + received).split(b"\n\n")
                for frame in (dict(re.findall(r"^(event|id|data): (.*)", it.decode(), re.MULTILINE)) for it in whole):
                    if frame:
                        yield frame["event"], frame.get("id"), json.loads(frame["data"])
                if pace:
                    await pace()
