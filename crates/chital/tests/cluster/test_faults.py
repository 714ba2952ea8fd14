"""Runs under dying workers and restarting services. CHITAL_TEST_FULL=1 gives the full size."""

import asyncio
import collections
import contextlib
import json
import os
import re
import signal
import time
from datetime import datetime

import pytest
from rig import bash, until

IS_FULL = bool(os.environ.get("CHITAL_TEST_FULL"))
OUTPUTS = "/mnt/user-data/outputs"


def mount_log(cluster):
    """A folder outside every thread, in which a command leaves a trace that no rewind or restore can touch."""
    log = cluster.folder / "traces"
    log.mkdir()
    log.chmod(0o777)
    cluster.config["mounts"] = [{"path": "/mnt/traces", "host": str(log), "mode": "rw"}]
    return log


def reply_to(messages):
    """Each agent does its steps until it has seen them succeed. Each try of a command has a name of its own."""
    job, who = re.search(r"Job (\d+), (\w+)", json.dumps(messages[1]["content"])).groups()
    results = " ".join(message["content"] for message in messages if message["role"] == "tool")

    def command(name, work):
        trace = f"echo {job} {who} {name} {len(messages)} >> /mnt/traces/started"
        return bash(f"{trace}; cd {OUTPUTS}; sleep 1; {work} && echo {name}-is-done")

    if who != "lead":
        reply = "Helped." if "part-is-done" in results else command("part", f"seq {job} 20000 > {who}.txt")
    elif "first-is-done" not in results:
        reply = command("first", f"echo job {job} > first.txt")
    elif not any("task" in json.dumps(message.get("tool_calls", "")) for message in messages):
        reply = {"calls": [("task", {"prompt": f"Job {job}, {side}"}) for side in ["left", "right"]]}
    elif "sum-is-done" not in results:
        reply = command("sum", "cat first.txt left.txt right.txt > all.txt")
    else:
        reply = "Finished."

    async def slowly():
        await asyncio.sleep(0.5)
        return reply

    return slowly


async def test_every_run_ends_right_whatever_dies(cluster, postgres, redis, s3):
    count, lease = (100, 10) if IS_FULL else (12, 5)
    traces, cluster.model.reply_to = mount_log(cluster), reply_to
    cluster.settings |= {"redis": redis.url, "s3": {"url": "s3://chital/faults", **s3.settings}}
    cluster.settings |= {"lease_seconds": lease, "runs_per_worker": 40}
    cluster.config["memory"] = {"enabled": False}
    servers = [await cluster.server() for _ in range(2)]
    workers = [await cluster.worker() for _ in range(3)]
    runs, deaths = [], []

    async def hand_out(more):
        for job in range(len(runs), len(runs) + more):
            runs.append(await servers[job % 2].send(f"t{job}", f"Job {job}, lead"))

    def at_work(worker):
        begun = {entry["thread"] for entry in worker.log("run started") + worker.log("run resumed")}
        return begun - {entry["thread"] for entry in worker.log("run ended")}

    async def busiest():
        await asyncio.sleep(1.5)
        await until(lambda: any(map(at_work, workers)))
        return max(workers, key=lambda worker: len(at_work(worker)))

    async def kill_the_busiest():
        worker = await busiest()
        await worker.kill()
        deaths.append((time.time(), at_work(worker)))
        workers[workers.index(worker)] = await cluster.worker()

    await hand_out(count // 4)
    await kill_the_busiest()
    await hand_out(count // 4)
    frozen = await busiest()
    frozen.process.send_signal(signal.SIGSTOP)
    await asyncio.sleep(lease + 3)
    frozen.process.send_signal(signal.SIGCONT)
    await hand_out(count // 4)
    await asyncio.sleep(1.5)
    await asyncio.gather(asyncio.to_thread(postgres.restart), asyncio.to_thread(redis.restart))
    await hand_out(count - len(runs))
    await kill_the_busiest()

    assert [await servers[0].ending(run) for run in runs] == ["success"] * count
    assert frozen.log("lease was lost") and all(threads for _, threads in deaths)
    started = collections.Counter((traces / "started").read_text().splitlines())
    assert len(started) >= 4 * count and max(started.values()) == 1
    for job in range(count):
        part = "".join(f"{number}\n" for number in range(job, 20001))
        assert (await servers[1].file(f"t{job}", "outputs/all.txt")).decode() == f"job {job}\n{part}{part}"
        events = await servers[0].events(f"t{job}")
        assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
        keys = {"model_replied": "step", "call_finished": "call", "user_message": "text"}
        made = [(it["type"], it.get("agent"), it[keys[it["type"]]]) for it in events if it["type"] in keys]
        assert len(made) == len(set(made))

    def moved_after(died_at, thread):
        nodes = [node for node in cluster.nodes if node.process]
        starts = [it for node in nodes for it in node.log("run started") + node.log("run resumed")]
        times = [datetime.fromisoformat(it["time"]).timestamp() - died_at for it in starts if it["thread"] == thread]
        return min((seconds for seconds in times if seconds > 0), default=0)

    moves = [moved_after(died_at, thread) for died_at, threads in deaths for thread in threads]
    print(f"{len(moves)} runs of dead workers moved, the last after {max(moves):.1f} s")
    print(f"{len(started) - 4 * count} commands were cut off, and given anew by the model")
    assert not IS_FULL or max(moves) < 15


async def test_a_frozen_workers_command_stops_and_it_appends_nothing_when_it_thaws(cluster):
    ticks = mount_log(cluster) / "ticks"
    cluster.settings["lease_seconds"] = 4
    cluster.model.scripts = {"Tick": [bash("while :; do echo >> /mnt/traces/ticks; sleep 0.1; done"), "Given up."]}
    server, frozen = await cluster.server(), await cluster.worker()
    run = await server.send("t", "Tick for ever")
    await until(ticks.exists)
    frozen.process.send_signal(signal.SIGSTOP)
    other = await cluster.worker()
    assert await server.ending(run) == "success"
    assert [it["outcome"] for it in await server.events("t", "run_stopped")] == ["crashed", "done"]
    events, size = await server.events("t"), ticks.stat().st_size
    await asyncio.sleep(0.5)

    frozen.process.send_signal(signal.SIGCONT)
    await until(lambda: frozen.log("lease was lost"))
    other.process.terminate()
    await other.process.wait()
    await server.do("u", "Say something")
    assert (await server.events("t"), ticks.stat().st_size) == (events, size)


async def test_a_worker_that_drains_lets_its_command_finish_and_hands_over_at_once(cluster):
    begun = mount_log(cluster) / "begun"
    cluster.settings["lease_seconds"] = 3600
    cluster.config["mounts"].append({"path": "/mnt/kept", "mode": "shared"})
    work = bash(f"touch /mnt/traces/begun; sleep 2; echo kept > {OUTPUTS}/a.txt; echo shared > /mnt/kept/b")
    cluster.model.scripts = {"Work": [work, bash(f"cat {OUTPUTS}/a.txt /mnt/kept/b")]}
    server, first = await cluster.server(), await cluster.worker()
    run = await server.send("t", "Work")
    await until(begun.exists)
    await cluster.worker()
    first.process.terminate()
    assert (await first.process.wait(), await server.ending(run)) == (0, "success")
    assert cluster.model.requests[-1][-1]["content"].split() == ["kept", "shared"] and first.log("run ended") == []


async def test_what_a_finished_call_wrote_to_the_shared_mount_outlasts_its_worker(cluster):
    begun = mount_log(cluster) / "begun"
    cluster.settings["lease_seconds"] = 3
    cluster.config["mounts"].append({"path": "/mnt/kept", "mode": "shared"})
    steps = ["echo shared > /mnt/kept/a", "touch /mnt/traces/begun; sleep 600", "cat /mnt/kept/a"]
    cluster.model.scripts = {"Work": [bash(step) for step in steps]}
    server, first = await cluster.server(), await cluster.worker()
    run = await server.send("t", "Work")
    await until(begun.exists)
    await cluster.worker()
    await first.kill()
    assert await server.ending(run) == "success"
    assert "shared" in cluster.model.requests[-1][-1]["content"].split()


async def test_a_worker_goes_on_after_its_connections_have_hung(cluster, postgres):
    cluster.settings["lease_seconds"] = 3
    server = await cluster.server()
    since = postgres.query(cluster.database, "SELECT now()")
    worker = await cluster.worker()
    await server.do("t", "Say something")
    await server.kill()
    own = f"datname = current_database() AND application_name = 'chital' AND backend_start > '{since}'"
    await asyncio.sleep(0.3)
    backends = [
        int(it) for it in postgres.query(cluster.database, f"SELECT pid FROM pg_stat_activity WHERE {own}").split()
    ]

    def send(sign):
        for backend in backends:
            with contextlib.suppress(ProcessLookupError):
                os.kill(backend, sign)

    async def freeze():
        """One that is stopped in a commit would hold up all of PostgreSQL."""
        send(signal.SIGSTOP)
        await asyncio.sleep(0.1)
        busy = f"SELECT count(*) FROM pg_stat_activity WHERE {own} AND state <> 'idle'"
        if postgres.query(cluster.database, busy) == "0":
            return True
        send(signal.SIGCONT)
        return False

    assert backends
    try:
        await until(freeze)
        await server.start("serve")
        await server.do("t", "Say more")
        assert len(worker.log("run started")) == 2
    finally:
        send(signal.SIGCONT)


@pytest.mark.parametrize("statement", [b"UPDATE nodes SET expires_at", b"SELECT append("])
async def test_a_worker_goes_on_after_the_connection_for_its_leases_or_commits_hangs(cluster, postgres, statement):
    """It hangs at the third message after the statement is prepared, which in a pool is the ping that has no limit."""
    hung = []

    async def relay(source, target, watched=None):
        left = None
        with contextlib.suppress(ConnectionError), contextlib.closing(target):
            while message := await source.read(1 << 20):
                if left is not None:
                    left -= 1
                elif watched and watched in message:
                    left = 3
                if left == 0 and not hung:
                    hung.append(source)
                if source not in hung:
                    target.write(message)

    async def connect(reader, writer):
        theirs = await asyncio.open_connection("127.0.0.1", postgres.port)
        await asyncio.gather(relay(reader, theirs[1], statement), relay(theirs[0], writer))

    cluster.settings["lease_seconds"] = 3
    server = await cluster.server()
    with contextlib.closing(await asyncio.start_server(connect, "127.0.0.1", 0)) as proxy:
        port = proxy.sockets[0].getsockname()[1]
        cluster.settings["database"] = cluster.database.replace(f":{postgres.port}/", f":{port}/")
        await cluster.worker()
        await server.do("t", "Say something")
        await until(lambda: hung)
        await server.do("t", "Say more")


async def test_a_run_waits_while_its_folder_cannot_be_built_from_the_bucket(cluster, s3):
    cluster.settings["s3"] = {"url": "s3://chital/away", **s3.settings}
    cluster.model.scripts = {"Make": [bash(f"seq 100000 > {OUTPUTS}/n")]}
    server, first = await cluster.server(), await cluster.worker()
    await server.do("t", "Make")
    first.process.terminate()
    await first.process.wait()
    cluster.settings["s3"]["secret_access_key"] = "wrong-secret"
    refused, run = await cluster.worker(), await server.send("t", "Go on")
    await until(lambda: refused.log("will be tried again") or refused.log("run ended"))
    refused.process.terminate()
    cluster.settings["s3"] |= s3.settings
    await cluster.worker()
    assert await server.ending(run) == "success"
