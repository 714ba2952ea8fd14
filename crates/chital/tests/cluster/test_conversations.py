"""Finding conversations again, on PostgreSQL and through several servers."""

import asyncio


async def test_one_server_finds_what_was_said_and_done_through_another(cluster):
    one, two = await cluster.server(), await cluster.server()
    await cluster.worker()
    project = (await one.api("POST /api/v1/projects", {"name": "sales"}))["id"]
    await one.do("a", "An okapi\0 and a 采购合同")
    await one.do("b", "Another okapi")
    await one.api("PATCH /api/v1/threads/a", {"project": project, "is_archived": True})
    await one.api("PATCH /api/v1/threads/b", {"is_pinned": True})

    async def listed(query):
        return [thread["id"] for thread in await two.api(f"GET /api/v1/threads?{query}")]

    async def found(query, server=two):
        while not (answer := await server.api(f"GET /api/v1/messages?query={query}"))["is_complete"]:
            pass
        return sorted(hit["thread"] for hit in answer["hits"])

    assert await listed(f"project={project}") == await listed("archived=true") == ["a"]
    assert await listed("project=default") == await listed("archived=false&pinned=true") == ["b"]
    assert await asyncio.gather(found("okap", one), found("okapi")) == [["a", "b"]] * 2
    assert await found("合同") == await found(f"okapi&project={project}") == ["a"]
    assert await found("okapi&project=default") == ["b"]
    told = (await two.api("GET /api/v1/notifications?since=2020-01-01T00:00:00Z"))["notifications"]
    assert [(it["thread"], it["kind"]) for it in told] == [("b", "done"), ("a", "done")]

    await two.do("a", "A walrus, as in @thread:b")
    assert "Another okapi" in str(cluster.model.requests[-1])
    assert (await listed("archived=true"), await found("walrus")) == ([], ["a"])
    await one.api("POST /api/v1/threads/a/rewind", {"to": 1})
    await one.api("DELETE /api/v1/threads/b")
    assert (await found("walrus"), await found("okapi")) == ([], ["a"])
    exported = await two.run("export", "a", "--format", "markdown", "--user", "ann@example.com")
    assert "采购合同" in exported and "walrus" not in exported
