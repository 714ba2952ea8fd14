"""A project's files reach every server and worker, with no disk in common."""

import asyncio
import os

import aiohttp
from rig import bash

PROJECT = "/mnt/user-data/project"


async def keep(server, path, content):
    form = aiohttp.FormData(quote_fields=False)
    form.add_field("files", content, filename=path)
    await server.api("POST /api/v1/projects/default/files", data=form)


async def test_threads_on_different_workers_share_a_project_and_lose_nothing(cluster, postgres, s3):
    cluster.settings["s3"] = {"url": "s3://chital/files", **s3.settings}
    names = [f"t{number}" for number in range(6)]
    cluster.model.scripts = {name: [bash(f"sleep 1; echo {name} >> {PROJECT}/日志.txt")] for name in names}
    cluster.model.scripts["Copy"] = [bash(f"cd {PROJECT}; cp a/large.bin a0.bin; rm -r a")]
    one, two = await cluster.server(), await cluster.server()
    await asyncio.gather(cluster.worker(), cluster.worker())
    large = os.urandom(3_000_000)
    await keep(one, "日志.txt", b"start\n")
    await keep(one, "a/large.bin", large)

    await asyncio.gather(*(two.do(name, name) for name in names))
    log = await one.fetch("GET /api/v1/projects/default/files/日志.txt")
    assert sorted(log.decode().split()) == ["start", *names]

    await one.do("copy", "Copy")
    listing = await two.api("GET /api/v1/projects/default/files")
    assert (listing["folders"], [it["path"] for it in listing["files"]]) == ([], ["a0.bin", "日志.txt"])
    assert [it["path"] for it in await two.api("GET /api/v1/projects/default/trash")] == ["a/large.bin"]
    await two.api("DELETE /api/v1/projects/default/trash?old_versions=true")
    assert await one.fetch("GET /api/v1/projects/default/files/a0.bin") == large
    rewound = await one.api("POST /api/v1/threads/copy/rewind", {"to": 0})
    assert [it["path"] for it in rewound["project_changes"]] == ["a/large.bin", "a0.bin"]
