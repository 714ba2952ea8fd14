"""Project search on PostgreSQL, with the indexing shared among workers."""

import json
from pathlib import Path

import aiohttp
from rig import until

PDF = Path(__file__).parents[3] / "documents/tests/fixtures/zh.pdf"
PROJECT = "/api/v1/projects/default"


async def test_a_cluster_ranks_a_projects_passages_as_one_machine_does(cluster, embeddings):
    cluster.config["memory"] = {"embeddings": {"model": "letters", "base_url": embeddings}}
    shared, alone = cluster.node(), cluster.node()
    del alone.config["cluster"]
    texts = {"a.md": "# Jazz\n\nquiz jazz buzz, jazz", "b/c.txt": "a banana and jazz", "b/d.txt": "合同的付款期限"}
    found = []
    for node in [shared, alone]:
        for name, text in texts.items():
            (node.folder / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            (node.folder / "in" / name).write_text(text)
        await node.run("project", "add", "default", "in")
        searches = [["jazz"], ["zzuj"], ["付款"], ["jazz", "--folder", "in/b"]]
        found.append([json.loads(await node.run("project", "search", "default", *it, "--json")) for it in searches])
    assert found[0] == found[1]
    assert [hits[0]["path"] for hits in found[0]] == ["in/a.md", "in/a.md", "in/b/d.txt", "in/b/c.txt"]


async def test_workers_index_what_a_server_receives_and_the_index_goes_with_its_project(cluster, postgres, embeddings):
    cluster.config["memory"] = {"embeddings": {"model": "letters", "base_url": embeddings}}
    server = await cluster.server()
    project = f"/api/v1/projects/{(await server.api('POST /api/v1/projects', {'name': 'p'}))['id']}"
    form = aiohttp.FormData()
    for name, content in [("report.pdf", PDF.read_bytes()), *((f"{n}.txt", b"banana") for n in range(20))]:
        form.add_field("files", content, filename=name)
    await server.api(f"POST {project}/files", data=form)
    assert (await server.api(f"GET {project}/index"))["waiting_files"] == 21
    await cluster.worker()
    await cluster.worker()

    async def is_indexed():
        state = await server.api(f"GET {project}/index")
        return state["waiting_files"] == state["waiting_passages"] == state["unreadable_files"] == 0

    await until(is_indexed)
    hit = (await server.api(f"GET {project}/search?query=物流成本"))["hits"][0]
    assert (hit["path"], hit["page"]) == ("report.pdf", 2)
    assert len((await server.api(f"GET {project}/search?query=banana&limit=100"))["hits"]) >= 20
    assert (await server.api(f"GET {PROJECT}/search?query=banana"))["hits"] == []

    await server.api(f"DELETE {project}")
    await until(lambda: postgres.query(cluster.database, "SELECT COUNT(*) FROM search_collections") == "0")
