"""Any server attaches its user to the worker that holds their thread's environment."""

import socket

import aiohttp
from rig import call, until
from world import held

SHOUT = call("bash", command='while read -r line; do echo "${line^^}"; done', terminal=True)
LIVE = "/api/v1/threads/t/live"


async def shout(server, word):
    """Types a word into the thread's terminal, and waits until it is answered in capitals."""
    (offer,) = await until(lambda: server.api(f"GET {LIVE}"))
    async with (
        aiohttp.ClientSession(headers={"authorization": f"Bearer {server.key}"}) as session,
        session.ws_connect(f"{server.url}{LIVE}/terminals/{offer['id']}") as terminal,
    ):
        await terminal.send_json({"type": "keys", "data": f"{word}\r"})
        while word.upper() not in await terminal.receive_str(timeout=60):
            pass


async def test_any_server_attaches_through_the_worker_with_the_keys_that_it_has_published(cluster, postgres):
    def sql(statement):
        return postgres.query(cluster.database, statement).strip()

    cluster.settings["attach_host"] = "localhost"
    cluster.model.scripts = {"Open": [SHOUT], "Work": [call("bash", command="true")]}
    one, two, _ = await cluster.server(), await cluster.server(), await cluster.worker()
    await one.do("t", "Work")
    assert sql("SELECT COUNT(*) FROM environment_addresses") == "0"
    await one.do("t", "Open")
    await shout(one, "first")
    await shout(two, "second")
    audit = await two.api("GET /api/v1/threads/t/audit")
    assert [entry["action"] for entry in audit].count("attach") == 1

    address, old_keys = sql("SELECT address || ' ' || sealed FROM environment_addresses").split()
    assert address.startswith("localhost:")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
        sql(f"UPDATE environment_addresses SET address = '{nowhere}'")
        refusal = await two.api(f"GET {LIVE}", status=503)
    assert f"cannot be reached at {nowhere}" in refusal["detail"] and "attach_host" in refusal["detail"]

    # A rewind ends the environment. The token for that one does not admit to the next, in the same worker.
    await one.api("POST /api/v1/threads/t/rewind", {"to": "1"})
    await until(lambda: sql("SELECT COUNT(*) FROM environment_addresses") == "0")
    await one.do("t", "Open")
    await shout(two, "third")
    sql(f"UPDATE environment_addresses SET sealed = '{old_keys}'")
    assert await two.api(f"GET {LIVE}") == []


async def test_the_next_run_waits_for_the_worker_that_has_something_to_attach_to(cluster, postgres):
    reply, release = held("Done.")
    cluster.settings["runs_per_worker"] = 1
    cluster.model.scripts = {"Open": [SHOUT], "Hold": [reply]}
    server, holder = await cluster.server(), await cluster.worker()
    await server.do("t", "Open")
    await shout(server, "before")
    await server.send("busy", "Hold")
    assert await cluster.worker_of("busy") is holder
    other = await cluster.worker()

    # The other worker passes over a run that has waited longer than any ordinary one would.
    run = await server.send("t", "Go on")
    postgres.query(cluster.database, "UPDATE turns SET due_at = due_at - interval '3 seconds'")
    await server.do("later", "Hello")
    assert await cluster.worker_of("later") is other
    release.set()
    assert await server.ending(run) == "success"
    assert await cluster.worker_of("t") is holder
    await shout(server, "after")
