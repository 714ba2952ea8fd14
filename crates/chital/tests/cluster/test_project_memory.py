"""Memory within projects, and a batch, on PostgreSQL."""

from rig import call

BOB = "bob@example.com"


async def test_memory_follows_its_threads_members_and_project(cluster):
    server = await cluster.server()
    await cluster.worker()
    project = (await server.api("POST /api/v1/projects", {"name": "sales"}))["id"]
    own, shared = f"project={project}", f"project={project}&shared=true"
    await server.api(
        f"POST /api/v1/memory/facts?{shared}", {"content": "Quotes last 30 days", "category": "constraint"}
    )

    async def create(thread):
        await server.api("POST /api/threads", {"thread_id": thread})
        await server.api(f"PATCH /api/v1/threads/{thread}", {"project": project})

    async def turns(scope=""):
        return len((await server.api(f"GET /api/v1/memory/export?{scope}"))["turns"])

    await create("a")
    await server.upload("a", "prices.csv", b"bolts,12")
    await server.do("a", "Total the okapi prices")
    assert "Quotes last 30 days" in str(cluster.model.requests[-1])
    assert (await turns(), await turns(own)) == (0, 2)

    cluster.model.scripts["Look back"] = [call("memory_search", query="okapi prices")]
    await create("b")
    await server.do("b", "Look back")
    assert "thread a: uploads/prices.csv" in str(cluster.model.requests[-1])

    await server.api("PATCH /api/v1/threads/a", {"project": "default"})
    assert (await turns(), await turns(own)) == (2, 2)
    assert await server.api("GET /api/v1/memory/search?query=okapi")

    await server.run("user", "add", BOB)
    membership, as_bob = f"/api/v1/projects/{project}/members/{BOB}", ("--project", project, "--user", BOB)
    await server.api(f"PUT {membership}", {"role": "read"})
    await server.run("memory", "add", "Likes tea", *as_bob)
    await server.api(f"DELETE {membership}")
    await server.api(f"PUT {membership}", {"role": "read"})
    assert (await server.run("memory", "list", "--json", *as_bob)).strip() == "[]"

    await server.api("DELETE /api/v1/memory")
    assert (await turns(), await turns(own)) == (0, 0)
    assert len(await server.api(f"GET /api/v1/memory/facts?{shared}")) == 1
    await server.api(f"DELETE /api/v1/projects/{project}")


async def test_a_batch_becomes_a_table(cluster):
    server = await cluster.server()
    await cluster.worker()
    schema = {"properties": {"size": {"type": "number"}}}
    cluster.model.scripts["Size them up"] = [call("for_each", prompt="Guess.", table="uploads/a.csv", schema=schema)]
    cluster.model.scripts["Guess."] = ['{"size": -3}']
    await server.api("POST /api/threads", {"thread_id": "t"})
    await server.upload("t", "a.csv", b"name\n" + b"".join(b"firm %d\n" % n for n in range(40)))
    await server.do("t", "Size them up")
    assert "40 of 40 items completed" in str(cluster.model.requests[-1])
