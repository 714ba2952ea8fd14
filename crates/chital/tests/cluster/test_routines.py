"""Waits and schedules go on whichever server and worker are left."""

import hashlib
import hmac
import json

import aiohttp
from rig import bash, call, until

INBOX = "/mnt/user-data/project/inbox"


async def until_status(server, thread, status):
    async def has_it():
        details = await server.api(f"GET /api/v1/threads/{thread}")
        return details["status"] == status and not details["runs"]

    await until(has_it)


async def test_waits_end_and_schedules_fire_after_every_node_has_been_replaced(cluster):
    cluster.model.scripts = {
        "Hook": [call("wait", new_webhook="ci"), call("wait", webhook="ci")],
        "File": [call("wait", file="inbox/*"), bash(f"cat {INBOX}/*")],
        "Job": [call("bash", command="sleep 1000", background=True), call("wait", job="job-1.1")],
        "Build": [call("bash", command="sleep 3; echo built", background=True), call("wait", job="job-1.1")],
        "Total": [bash(f"cat {INBOX}/*")],
    }
    server, worker = await cluster.server(), await cluster.worker()
    for name in ["Hook", "File", "Job", "Build"]:
        await server.send(name, name)
    for name in ["Hook", "File", "Job"]:
        await until_status(server, name, "sleeping")
    await until_status(server, "Build", "done")
    assert (await server.api("GET /api/v1/threads/Job"))["status"] == "sleeping"
    schedule = await server.api("POST /api/v1/schedules", {"prompt": "Total", "schedule_spec": {"pattern": "inbox/*"}})
    await server.kill()
    await worker.kill()

    server, _ = await cluster.server(), await cluster.worker()
    [webhook] = await server.api("GET /api/v1/webhooks")
    secret = (await server.api(f"GET /api/v1/webhooks/{webhook['id']}/secret"))["secret"]
    signed = {"x-hub-signature-256": "sha256=" + hmac.new(secret.encode(), b"passed", hashlib.sha256).hexdigest()}
    for status in [202, 200]:
        await server.fetch(f"POST /api/v1/hooks/{webhook['id']}", status=status, headers=signed, data=b"passed")
    form = aiohttp.FormData()
    form.add_field("files", b"week 1", filename="sales.csv")
    await server.api("POST /api/v1/projects/default/files?folder=inbox", data=form)

    for name, expected in [("Hook", "passed"), ("File", "week 1"), ("Job", "was lost"), ("Build", "built")]:
        await until_status(server, name, "done")
        assert expected in (await server.events(name, "call_finished"))[-1]["result"]["text"]
        assert len(await server.events(name, "run_resumed")) == 1

    async def firings_done():
        firings = await server.api(f"GET /api/v1/schedules/{schedule['id']}/firings")
        return [firing for firing in firings if firing["status"] == "done"]

    [firing] = await until(firings_done)
    assert firing["files"] == ["inbox/sales.csv"]
    assert "week 1" in (await server.events(firing["thread_id"], "call_finished"))[0]["result"]["text"]


async def test_a_webhook_keeps_its_secret_when_its_home_moves_into_a_cluster(cluster):
    home = cluster.node()
    del home.config["cluster"]
    await home.run("schedule", "add", "Triage", "--on-webhook")
    [webhook] = json.loads(await home.run("webhook", "list", "--json"))
    await home.run("backup", str(cluster.folder / "backup"))
    node = cluster.node()
    await node.run("restore", str(cluster.folder / "backup"))
    assert await node.run("webhook", "secret", webhook["id"]) == await home.run("webhook", "secret", webhook["id"])
