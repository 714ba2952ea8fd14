"""Any server does all for any thread, and any worker runs it, with no disk in common."""

import asyncio
import json
import os
from datetime import UTC, datetime, timedelta

import pytest
from cluster import EMAIL
from fakes.base import Place
from fakes.telegram import Telegram
from rig import bash, until
from world import held

OUTPUTS, UPLOADS = "/mnt/user-data/outputs", "/mnt/user-data/uploads"


async def retire(worker):
    worker.process.terminate()
    await worker.process.wait()


async def test_files_follow_a_thread_from_server_to_worker_and_back(cluster, postgres, s3):
    cluster.settings["s3"] = {"url": "s3://chital/files", **s3.settings}
    cluster.config["mounts"] = [{"path": "/mnt/kept", "mode": "shared"}]
    large = os.urandom(5_000_000)
    cluster.model.scripts = {
        "First": [bash(f"cp {UPLOADS}/数据.bin {OUTPUTS}; mkdir /mnt/kept/a; echo 1 | tee {OUTPUTS}/n /mnt/kept/a/b")],
        "Second": [bash(f"cat /mnt/kept/a/b >> {OUTPUTS}/n; rm -r /mnt/kept/a; echo '<p>' > {OUTPUTS}/a.html")],
        "Third": [bash(f"cat {OUTPUTS}/n /mnt/skills/custom/terse/SKILL.md; ls -A /mnt/kept {UPLOADS}")],
    }
    one, two, first = await cluster.server(), await cluster.server(), await cluster.worker()
    await one.upload("t", "数据.bin", large)
    assert (await two.upload("t", "数据.bin", b"other"))["files"][0]["filename"] == "数据-2.bin"
    await one.api("DELETE /api/threads/t/uploads/数据-2.bin")
    assert await two.file("t", "uploads/数据.bin") == large
    await two.do("t", "First")
    await retire(first)

    second = await cluster.worker()
    await one.do("t", "Second")
    await retire(second)
    (one.folder / "terse").mkdir()
    (one.folder / "terse/SKILL.md").write_text("---\nname: terse\ndescription: Be terse.\n---\nSay little.")
    await one.run("skills", "install", "terse", "--user", EMAIL)
    await two.api("GET /api/skills/terse")

    await first.start("worker")
    await two.do("t", "Third")
    shown = cluster.model.requests[-1][-1]["content"]
    assert shown.startswith("1\n1\n") and shown.split("Say little.")[1].split() == [
        "/mnt/kept:",
        f"{UPLOADS}:",
        "数据.bin",
    ]
    assert await one.file("t", "outputs/数据.bin") == large
    preview = await one.api("POST /api/v1/threads/t/previews", {"path": "outputs/a.html"})
    assert await two.fetch(f"GET {preview['url']}") == b"<p>\n"

    stored = "SELECT SUM(length(bytes)) < 200000, SUM(length) / 1000000, (SELECT COUNT(*) > 0 FROM packs) FROM blobs"
    assert postgres.query(cluster.database, stored).startswith("t|5.")
    await two.api("DELETE /api/threads/t")
    await until(lambda: postgres.query(cluster.database, stored) == "t||f")


async def test_a_shared_mount_is_whole_and_writable_on_every_worker(cluster):
    cluster.config["mounts"] = [{"path": "/mnt/kept", "mode": "shared"}]
    cluster.model.scripts = {
        "First": [bash("cd /mnt/kept; mkdir a; echo 1 > a/n")],
        "Second": [bash("cd /mnt/kept; mkdir b; echo 2 | tee a/m b/n")],
        "Third": [bash("cd /mnt/kept; echo 3 >> b/n; touch b/m; chmod 0 a")],
        "Fourth": [bash("cd /mnt/kept; cat a/n a/m b/n; ls b")],
    }
    server, workers = await cluster.server(), [cluster.node(), cluster.node()]
    for text, worker in zip(cluster.model.scripts, workers * 2):
        await worker.start("worker")
        await server.do(text.lower(), text)
        await retire(worker)
    assert cluster.model.requests[-1][-1]["content"].split() == ["1", "2", "2", "3", "m", "n"]
    kinds = ["cache/clusters/*/shared", "threads"]
    made = [it for worker in workers for kind in kinds for it in worker.folder.glob(f"home/{kind}/*")]
    assert len(made) == 6 and {folder.stat().st_mode & 0o777 for folder in made} == {0o700}


async def test_a_homes_own_files_and_its_copies_of_each_databases_stay_apart(cluster, postgres):
    cluster.config["mounts"] = [{"path": "/mnt/kept", "mode": "shared"}]
    cluster.model.scripts = {name: [bash(f"cd /mnt/kept; touch {name}; ls")] for name in ["own", "first", "second"]}
    node, other = cluster.node(), cluster.settings | {"database": postgres.new_database()}
    for name, settings in [("own", {}), ("first", cluster.settings), ("second", other), ("own", {})]:
        node.config["cluster"] = settings
        await node.run("run", name, "--no-memory")
        assert cluster.model.requests[-1][-1]["content"].split() == [name]


async def test_the_later_write_to_a_shared_file_wins_though_it_repeats_an_earlier_one(cluster):
    cluster.config["mounts"] = [{"path": "/mnt/kept", "mode": "shared"}]
    late, release = held(bash("echo busy > /mnt/kept/state"))
    cluster.model.scripts = {name: [bash(f"echo {name} > /mnt/kept/state")] for name in ["idle", "busy", "ready"]}
    cluster.model.scripts |= {"late": [late], "show": [bash("cat /mnt/kept/state")]}
    one, two = cluster.node(), cluster.node()
    await one.run("run", "idle", "--no-memory")
    running = asyncio.create_task(one.run("run", "late", "--no-memory"))
    await until(lambda: len(cluster.model.requests) == 3)
    for name in ["busy", "ready"]:
        await two.run("run", name, "--no-memory")
    release.set()
    await running
    await two.run("run", "show", "--no-memory")
    assert cluster.model.requests[-1][-1]["content"].strip() == "busy"


async def test_a_setting_that_is_undone_at_once_through_another_server_is_undone_for_both(cluster):
    cluster.model.scripts = {"Echo": [bash("echo allowed")]}
    one, two = await cluster.server("--with-worker"), await cluster.server()
    await one.api("PUT /api/v1/settings/permissions", {"execution": {"deny": ["echo *"]}})
    await two.api("DELETE /api/v1/settings/permissions")
    await asyncio.sleep(3)
    await one.do("t", "Echo")
    assert cluster.model.requests[-1][-1]["content"].strip() == "allowed"


async def test_another_server_steers_answers_and_cancels(cluster):
    cluster.config["permissions"] = {"execution": {"ask": ["touch *"]}}
    second, release = held(bash("true"))
    cluster.model.scripts = {"Begin": [bash("touch a"), second], "Turn left": [bash("sleep 600")]}
    one, two, _ = await cluster.server(), await cluster.server(), await cluster.worker()
    assert await one.ending(await one.send("t", "Begin")) == "interrupted"
    [approval] = await two.api("GET /api/v1/approvals")
    run = (await two.api(f"POST /api/v1/approvals/{approval['id']}", {"answer": "once"}))["run_id"]
    await until(lambda: len(cluster.model.requests) == 2)
    await one.api("POST /api/v1/threads/t/steer", {"text": "Turn left"})
    release.set()

    async def sleeps():
        return len(await two.events("t", "call_started")) == 3

    await until(sleeps)
    assert "chital_runs_running 1\n" in (await one.fetch("GET /metrics")).decode()
    await one.api("POST /api/v1/threads/t/cancel")
    assert await two.ending(f"/api/threads/t/runs/{run}") == "interrupted"
    assert (await two.api("GET /api/v1/threads/t"))["status"] == "cancelled"


async def test_limits_hold_across_workers(cluster):
    at_work, most = 0, 0

    async def slowly():
        nonlocal at_work, most
        most = max(most, at_work := at_work + 1)
        await asyncio.sleep(0.7)
        at_work -= 1
        return "Done."

    cluster.config["server"], cluster.model.scripts = {"max_runs_per_user": 3}, {"Wait": [slowly]}
    server = await cluster.server()
    runs = [await server.send(f"t{number}", "Wait") for number in range(9)]
    await asyncio.gather(cluster.worker(), cluster.worker())
    assert [await server.ending(run) for run in runs] == ["success"] * 9
    assert most == 3


async def test_set_up_settings_schedules_and_channels_are_the_clusters(cluster, postgres):
    telegram = Telegram()
    await telegram.start()
    cluster.config["channels"] = {"telegram": {**telegram.config(), "users": {telegram.id_of("ann"): EMAIL}}}
    cluster.model.scripts = {"Digest": [bash("echo forbidden")]}
    one = await cluster.server()
    await until(lambda: telegram.is_connected)
    two, _ = await cluster.server(), await cluster.worker()
    token = one.ready["setup_link"].split("=")[1]
    await two.api("POST /api/v1/auth/initialize", {"email": EMAIL, "password": "correct horse", "token": token})
    assert not (await one.api("GET /api/v1/auth/setup-status"))["needs_setup"]

    await one.api("PUT /api/v1/settings/permissions", {"execution": {"deny": ["echo *"]}})
    soon = (datetime.now(UTC) + timedelta(seconds=4)).isoformat()
    await two.api("POST /api/scheduled-tasks", {"prompt": "Digest", "schedule_spec": {"run_at": soon}})
    await until(lambda: len(cluster.model.requests) == 2)
    assert "execution.deny" in cluster.model.requests[-1][-1]["content"]

    unsent = "SELECT count(*) FROM chat_outbox"
    for count, server in [(1, one), (2, None)]:
        await telegram.say("ann", Place("ann"), "Say something")
        await until(lambda: sum(message.text == "Done." for message in telegram.messages) == count)  # noqa: B023
        if server:
            # A reply whose sending is not yet noted would be sent again.
            await until(lambda: postgres.query(cluster.database, unsent) == "0")
            await retire(server)
    await telegram.stop()
    assert (len(cluster.model.requests), telegram.faults) == (4, [])


async def test_a_home_moves_into_a_cluster_and_out_again_whole(cluster, postgres, s3):
    cluster.settings["s3"] = {"url": "s3://chital/moved", **s3.settings}
    cluster.config["mounts"] = [{"path": "/mnt/kept", "mode": "shared"}]
    cluster.model.scripts = {
        "Make": [bash(f"seq 100000 > {OUTPUTS}/n.txt; echo shared > /mnt/kept/note")],
        "Show": [bash(f"cat /mnt/kept/note {UPLOADS}/later.txt; wc -l < {OUTPUTS}/n.txt")],
    }

    def alone():
        node = cluster.node()
        del node.config["cluster"]
        return node

    async def all_of(node):
        routes = ["v1/threads", "v1/threads/t/events", "threads/t/runs", "threads/t/uploads/list", "memory", "skills"]
        routes += ["v1/keys", "v1/users", "scheduled-tasks", "v1/settings/permissions"]
        found = json.loads(await node.run("memory", "search", "bees", "--json", "--user", EMAIL))[0]["text"]
        return [await node.api(f"GET /api/{route}") for route in routes], await node.file("t", "outputs/n.txt"), found

    old = alone()
    await old.run("user", "add", EMAIL, "--admin")
    old.key = cluster.key = (await old.run("key", "create", EMAIL)).strip()
    await old.run("memory", "add", "Ann keeps bees 🐝", "--user", EMAIL)
    await old.start("serve")
    await old.do("t", "Make files \0 with a NUL")
    await old.upload("t", "later.txt", b"waiting\n")
    await old.api("PUT /api/skills/charts", {"enabled": False})
    await old.api("PUT /api/v1/settings/permissions", {"execution": {"ask": ["git push *"]}})
    await old.api("POST /api/scheduled-tasks", {"prompt": "Digest", "schedule_spec": {"cron": "0 0 1 1 *"}})
    await asyncio.sleep(1)
    before = await all_of(old)
    await old.run("backup", str(cluster.folder / "first"))

    await cluster.node().run("restore", str(cluster.folder / "first"))
    assert "in use" in await cluster.node().run("restore", str(cluster.folder / "first"), code=2)
    server = await cluster.server("--with-worker")
    assert await all_of(server) == before

    await cluster.node().run("backup", str(cluster.folder / "second"))
    assert (cluster.folder / "second/home/secret.key").stat().st_mode & 0o777 == 0o600
    new = alone()
    await new.run("restore", str(cluster.folder / "second"))
    assert await all_of(await new.start("serve")) == before
    for node in [server, new]:
        await node.do("t", "Show them")
        assert cluster.model.requests[-1][-1]["content"].split() == ["shared", "waiting", "100000"]


async def test_pgvector_ranks_as_one_machine_does(cluster, embeddings):
    cluster.config["memory"] = {"embeddings": {"model": "letters", "base_url": embeddings}}
    shared, alone = cluster.node(), cluster.node()
    del alone.config["cluster"]
    texts = ["zebra puzzles", "a banana bandana", "quiz jazz buzz", "sesame seeds", "mmm"]
    turns = [
        {"conversation": it, "id": 1, "speaker": "Ann", "text": it, "time": "2020-01-01T00:00:00Z"} for it in texts
    ]
    found = []
    for node in [shared, alone]:
        (node.folder / "turns.jsonl").write_text("\n".join(map(json.dumps, turns)))
        await node.run("memory", "import", "turns.jsonl")
        found.append(
            [(it["text"], it["score"]) for it in json.loads(await node.run("memory", "search", "zzuj", "--json"))]
        )
    assert found[0] == found[1] and found[0][0][0] == "quiz jazz buzz"


async def test_doctor_tries_the_database_and_the_bucket(cluster, s3):
    async def findings(code):
        return {it["check"]: it for it in json.loads(await cluster.node().run("doctor", "--json", code=code))}

    cluster.settings["s3"] = {"url": "s3://chital/doctor", **s3.settings}
    assert "no worker" in (await findings(0))["database"]["detail"]
    worker = await cluster.worker()
    await worker.fetch("GET /ready")
    await worker.fetch("GET /api/v1/threads", status=404)
    cluster.settings["s3"]["secret_access_key"] = "wrong-secret"
    found = await findings(1)
    assert (found["database"]["status"], found["bucket"]["status"]) == ("ok", "failed")
    assert "wrong-secret" not in json.dumps(found)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"secret_key": None}, "go together"),
        ({"secret_key": "short"}, "64 hexadecimal digits"),
        ({"database": "mysql://ann:hunter2@127.0.0.1/x"}, "no URL such as postgres://"),
        ({"database": "$NO_DATABASE"}, "NO_DATABASE is not set"),
        ({"s3": {"url": "bucket"}}, "no address such as s3://"),
        ({"database": None, "secret_key": None}, "a worker needs `cluster.database`"),
    ],
)
async def test_faulty_settings_are_refused_with_their_cause(cluster, settings, words):
    cluster.settings |= settings
    said = await cluster.node().run("worker", code=2)
    assert words in said and "hunter2" not in said
