"""What an admin changes through one server holds for all, at once."""

import asyncio

import aiohttp
from rig import bash

MEMBER = "bob@example.com"
MODELS = "/api/v1/settings/models"


async def test_two_servers_save_settings_without_undoing_each_other(cluster):
    one, two = await cluster.server(), await cluster.server()
    await cluster.worker()
    for server, name in [(one, "a"), (two, "b"), (one, "c")]:
        await server.api("POST /api/v1/mcp/servers", {"text": '{"command": "x", "disabled": true}', "name": name})
    assert list((await two.api("GET /api/mcp/config"))["mcp_servers"]) == ["a", "b", "c"]

    [main] = await one.api(f"GET {MODELS}?effective=true")
    await one.api(f"PUT {MODELS}", [main | {"name": "old"}])
    await one.api("POST /api/agents", {"name": "own", "model": "old"})
    key = {"authorization": f"Bearer {cluster.key}"}
    async with aiohttp.request("GET", one.url + MODELS, headers=key) as response:
        headers = key | {"if-match": response.headers["etag"]}

    async def rename(server):
        async with aiohttp.request("PUT", server.url + MODELS, json=[main | {"name": "new"}], headers=headers) as saved:
            return saved.status

    assert sorted(await asyncio.gather(rename(one), rename(two))) == [200, 412]
    # The others look at the settings every two seconds.
    await asyncio.sleep(3)
    assert [(await server.api("GET /api/agents/own"))["model"] for server in (one, two)] == ["new", "new"]
    await two.do("t", "Hello", choice={"model": "old"})
    await one.run("fork", "t", "--at", "1", "--as", "copy", "--user", "ann@example.com")
    assert (await two.api("GET /api/v1/threads/copy"))["title"] == "Hello (2)"

    schedule = {"prompt": "Hello", "schedule_spec": {"cron": "0 0 1 1 *"}, "choice": {"agent": "own"}}
    route = f"/api/scheduled-tasks/{(await one.api('POST /api/scheduled-tasks', schedule))['id']}"
    await one.api("DELETE /api/agents/own")
    run = await one.api(f"POST {route}/trigger")
    await two.ending(f"/api/threads/{run['thread_id']}/runs/{run['run_id']}")
    assert (await two.api(f"GET {route}"))["last_run"]["status"] == "failed"
    assert (await two.api(f"GET /api/v1/threads/{run['thread_id']}"))["status"] == "failed"


async def test_a_removed_members_files_do_not_come_back_from_another_machine(cluster):
    cluster.config["mounts"] = [{"path": "/mnt/kept", "mode": "shared"}]
    cluster.config["memory"] = {"extract": False, "embeddings": {"enabled": False}}
    cluster.model.scripts = {"Write": [bash("echo secret > /mnt/kept/a")], "Look": [bash("ls /mnt/kept; echo end")]}
    admin, member = await cluster.server(), await cluster.server()
    await cluster.worker()

    async def add_member():
        await admin.api("POST /api/v1/users", {"email": MEMBER})
        member.key = (await admin.run("key", "create", MEMBER)).strip()

    await add_member()
    await member.do("t", "Write")
    await member.api("PUT /api/skills/custom/own", {"content": "---\nname: own\ndescription: Mine.\n---\nDo."})
    await member.api("POST /api/memory/facts", {"content": "Likes tea"})
    await admin.api(f"DELETE /api/v1/users/{MEMBER}")
    await member.api("GET /api/v1/threads", status=401)

    await add_member()
    assert await member.api("GET /api/v1/threads") == []
    assert (await member.api("GET /api/memory"))["facts"] == []
    assert (await member.api("GET /api/skills/custom"))["skills"] == []
    await member.do("t", "Look")
    assert cluster.model.requests[-1][-1]["content"].split() == ["end"]
