"""What does not depend on the platform, tried on one."""

import asyncio
import json
import sqlite3

import pytest
from fakes.base import Place
from fakes.telegram import Telegram
from rig import BINARY, bash, call, until
from world import ANN, EMAIL, TEAM, held

OUTPUTS = "/mnt/user-data/outputs"


@pytest.fixture
def platform():
    return Telegram


def last_request(world):
    return json.dumps(world.model.requests[-1], ensure_ascii=False)


async def test_commands(world):
    models = world.chital.config["models"]
    models.append({**models[0], "name": "small_one"})
    await world.start()
    assert "/deep-research" in (await world.ask("/help", "Skills:")).text
    await world.ask("/status", "no task yet")
    await world.ask("/memory", "nothing of you")
    await world.ask("/nonsense now", "no command or skill /nonsense")
    await world.ask("/etc/hosts is a path", "Done.")
    assert "main ✓" in (await world.ask("/models", "small_one")).text
    await world.ask("/Models small_one", "I use small_one")
    await world.ask("/effort hard", "default ✓")
    await world.ask("/effort high", "the effort is high")
    await world.ask("/new", "A new thread")
    await world.ask("/charts of sales", "Done.")
    assert world.model.efforts[-1] == "high"
    assert "/etc/hosts" not in last_request(world) and "/mnt/skills/public/charts" in last_request(world)
    newest, _ = await world.api("POST /api/threads/search", {})
    story = await world.chital.run("show", newest["thread_id"], "--user", EMAIL)
    assert "skill: charts" in story and "model: small_one" in story


async def test_the_bot_speaks_the_persons_language(world):
    del world.channel["language"]
    await world.start()
    await world.ask("／研究固态电池", "Done.")
    assert "/deep-research 固态电池" in last_request(world)
    await world.ask("/状态", "已完成")
    await world.ask("/stop", "没有正在进行的任务")
    await world.ask("Now in English", "Done.")
    await world.ask("日本語で書いて", "Done.")
    await world.ask("/stop", "Nothing is running")


async def test_stop_ends_the_run_and_the_queue_for_good(world):
    world.model.scripts = {"Sleep": [bash("sleep 600")]}
    await world.start()
    await world.fake.say("ann", ANN, "Sleep a while")
    await until(lambda: any("sleep 600" in message.text for message in world.fake.messages))
    await world.ask("And then this", "Queued behind")
    await world.ask("/status", "Working · Steps: 1 · Queued: 1")
    await world.ask("/stop", "Stopped.")
    await world.sees("⏹ Stopped")
    await world.kill()
    await world.start()
    await world.ask("/status", "Stopped · Steps: 1 · Queued: 0")
    assert len(world.model.requests) == 1


async def test_a_file_waits_for_its_task_and_one_that_is_too_large_starts_none(world):
    world.chital.config["server"] = {"max_upload_mb": 1}
    await world.start()
    await world.fake.say("ann", ANN, "Read the big one")
    await world.fake.say("ann", ANN, file=("big.bin", bytes(1_000_001)))
    assert "big.bin (it is larger than" in (await world.sees("did not arrive")).text
    await world.fake.say("ann", ANN, file=("../notes.txt", b"hello"))
    await world.sees("I have notes.txt")
    assert world.model.requests == []
    await world.ask("Sum it up", "Done.")
    assert "uploads/notes.txt" in last_request(world)


async def test_files_that_cannot_be_sent_are_named(world):
    world.chital.config["server"] = {"public_url": "https://chital.example.com"}
    work = f"cd {OUTPUTS}; : > a-empty.txt; mkdir b; for n in $(seq 10 20); do echo $n > b/$n.txt; done"
    world.model.scripts = {"many": [bash(work), "The first is empty."]}
    await world.start()
    note = await world.ask("Make many files", "These are in Chital")
    assert "• a-empty.txt\n• b/20.txt" in note.text and note.links[0].startswith(
        "https://chital.example.com/app/threads/"
    )
    assert [file.name for file in world.fake.files] == [f"b-{number}.txt" for number in range(10, 20)]


async def test_a_served_app_is_offered_through_the_web_ui(world):
    world.chital.config["server"] = {"public_url": "https://chital.example.com"}
    world.model.scripts = {"Serve": [call("preview", command="python3 -m http.server -b 127.0.0.1 8000", port=8000)]}
    await world.start()
    note = await world.ask("Serve the folder", "Open the app")
    assert note.links[0].startswith("https://chital.example.com/app/threads/")
    assert note.links[0].endswith("?panel=live&live=port-8000")


async def test_a_chat_is_told_what_was_checked_and_what_blocks_a_job(world):
    world.model.scripts = {
        "sum.txt": [bash(f"echo 5 > {OUTPUTS}/sum.txt"), "It is 5."],
        "ledger": ["BLOCKED: I need the ledger."],
    }
    await world.start()
    receipt = await world.ask("Add 2 and 3 into sum.txt", "Checked: sum.txt")
    assert "Not reviewed: the review is off." in receipt.text
    assert "I need the ledger." in (await world.ask("Now audit the ledger", "I could not do this.")).text
    await world.ask("/status", "Blocked")


async def test_a_spent_budget_is_renewed_by_a_button(world):
    world.chital.config["budget"] = {"max_steps": 2}
    world.model.scripts = {"three": [bash("echo 1"), bash("echo 2"), "All three."]}
    await world.start()
    paused = await world.ask("Take three steps", "used its budget")
    await world.fake.press("ann", paused, "Continue")
    await world.sees("All three.")
    await world.fake.press("ann", paused, "Continue")
    await world.sees("no longer waits")


async def test_a_task_that_is_approved_elsewhere_still_reports_to_its_chat(world):
    world.model.scripts = {"Publish": [bash("touch a"), "Published."]}
    await world.start()
    await world.ask("Publish the site", "May I run")
    [approval] = await world.api("GET /api/v1/approvals")
    await world.api(f"POST /api/v1/approvals/{approval['id']}", {"answer": "once"})
    assert (await world.sees("Published.")).place == ANN


async def test_a_schedule_reports_only_to_its_owners_chats(world):
    await world.start()
    await world.ask("Hello from Ann", "Done.")
    [chat] = (await world.api("GET /api/v1/channels"))["chats"]
    fields = {"title": "Digest", "prompt": "Sum up", "schedule_spec": {"cron": "0 0 1 1 *"}, "report_to": chat["id"]}
    await world.chital.run("user", "add", "carl@example.com")
    carls = (await world.chital.run("key", "create", "carl@example.com")).strip()
    await world.api("POST /api/scheduled-tasks", fields, status=404, key=carls)
    schedule = await world.api("POST /api/scheduled-tasks", fields)
    await world.api(f"POST /api/scheduled-tasks/{schedule['id']}/trigger")
    assert (await world.sees("⏰ Digest")).place == ANN


async def test_senders_are_kept_apart_and_can_be_shut_out(world):
    await world.chital.run("user", "add", "carl@example.com")
    carls = (await world.chital.run("key", "create", "carl@example.com")).strip()
    await world.start()
    await world.ask("Hello from Bob", "Done.", "bob")
    assert await world.api("POST /api/threads/search", {}) == []

    code = json.loads(await world.chital.run("connect", "--json", "--user", EMAIL))["code"]
    await world.ask(f"/connect {code.upper()}", "Connected.", "eve")
    route = f"DELETE /api/v1/channels/telegram/senders/{world.fake.id_of('eve')}"
    assert (await world.api("GET /api/v1/channels", key=carls))["senders"] == []
    await world.api(route, status=404, key=carls)
    await world.api(route)
    await world.ask("Am I in?", "not connected", "eve")

    await world.ask(
        f"/connect {(await world.api('POST /api/v1/channels/codes', key=carls))['code']}", "Connected.", "carl"
    )
    await world.api("PATCH /api/v1/users/carl@example.com", {"disabled": True})
    await world.ask("Am I in?", "not connected", "carl")
    assert len(world.model.requests) == 1


async def test_a_removed_member_is_shut_out_although_the_configuration_names_them(world):
    await world.chital.run("user", "add", "carl@example.com")
    world.channel["users"] = {world.fake.id_of("carl"): "carl@example.com"}
    await world.start()
    await world.ask("Hello", "Done.", "carl")
    await world.api("DELETE /api/v1/users/carl@example.com")
    await world.ask("Am I in?", "not connected", "carl")


async def test_many_people_at_once_each_get_their_own_answers(world):
    people = [f"person{number}" for number in range(30)]
    world.channel["allowed_users"] = [world.fake.id_of(person) for person in people]
    world.model.scripts = {f"I am {person}.": [f"Hello, {person}."] for person in people}
    await world.start()
    answers = await asyncio.gather(*(world.ask(f"I am {it}.", f"Hello, {it}.", it) for it in people))
    assert [answer.place for answer in answers] == [Place(person) for person in people]


async def test_new_takes_the_files_that_come_with_it(world):
    await world.start()
    await world.ask("Hello there", "Done.")
    await world.fake.say("ann", ANN, "/new Compare these", file=("a.txt", b"1"))
    await world.fake.say("ann", ANN, file=("b.txt", b"2"))
    await world.sees("Done.", 2)
    assert "Hello" not in world.heard() and "uploads/a.txt" in world.heard() and "uploads/b.txt" in world.heard()
    await world.fake.say("ann", ANN, "/new", file=("c.txt", b"3"))
    await world.sees("I have c.txt")


async def test_a_question_from_an_earlier_thread_says_how_to_answer_it(world):
    question, release = held(call("ask_clarification", question="Which year?"))
    world.model.scripts = {"report": [question]}
    await world.start()
    await world.fake.say("ann", ANN, "Write a report")
    await world.ask("/new", "A new thread")
    release.set()
    id = (await world.sees("Which year?")).text.split("/answer ")[1].split()[0]
    world.model.scripts = {}
    await world.ask(f"/answer {id} 1999", "Done.")
    assert "report" in world.heard() and "1999" in last_request(world)


async def test_what_was_written_before_a_question_does_not_answer_it(world):
    question, release = held(call("ask_clarification", question="Which year?", options=["1999"]))
    world.model.scripts = {"1999": ["The report."], "report": [question], "poem": ["The poem."]}
    await world.start()
    await world.fake.say("ann", ANN, "Write a report")
    await until(lambda: world.model.requests)
    await (await world.fake.say("ann", ANN, "Then a poem")).acknowledged.wait()
    release.set()
    await world.sees("Queued behind")
    await world.fake.press("ann", await world.sees("Which year?"), "1. 1999")
    assert (await world.sees("The report.")).sent_at < (await world.sees("The poem.")).sent_at


async def test_a_button_of_a_deleted_thread_approves_nothing_in_the_next(world):
    world.model.scripts = {"first": [bash("touch harmless")], "second": [bash("touch harmful")]}
    await world.start()
    old = await world.ask("The first task", "touch harmless")
    [thread] = await world.api("POST /api/threads/search", {})
    await world.api(f"DELETE /api/threads/{thread['thread_id']}")
    await world.ask("The second task", "touch harmful")
    await world.fake.press("ann", old, "Approve")
    await world.sees("Nothing of yours waits")
    assert len(await world.api("GET /api/v1/approvals")) == 1


async def test_a_sub_agent_asks_and_is_answered_in_the_chat(world):
    world.model.scripts = {
        "Delegate": [call("task", prompt="Paint the wall"), "All is painted."],
        "Blue": [bash("touch wall"), "Painted."],
        "Paint the wall": [call("ask_clarification", question="Which colour?", options=["Red", "Blue"])],
    }
    await world.start()
    await world.fake.press("ann", await world.ask("Delegate it", "Which colour?"), "2. Blue")
    await world.fake.press("ann", await world.sees("touch wall"), "Approve")
    await world.sees("All is painted.")


async def test_an_approval_in_the_midst_of_a_run_does_not_double_its_answer(world):
    reply, release = held("Slept.")
    tasks = [("task", {"prompt": "Paint the wall"}), ("task", {"prompt": "Take a nap"})]
    world.model.scripts = {"Delegate": [{"calls": tasks}, "All is over."], "Paint": [bash("touch a")], "nap": [reply]}
    await world.start()
    await world.fake.say("ann", ANN, "Delegate it")
    [approval] = await until(lambda: world.api("GET /api/v1/approvals"))
    await world.api(f"POST /api/v1/approvals/{approval['id']}", {"answer": "once"})
    await until(lambda: any(messages[-1]["role"] == "tool" for messages in world.model.requests))
    release.set()
    await world.sees("All is over.")
    await world.settle()
    assert len(world.shown("All is over.")) == 1


async def test_threads_are_searched_and_mentioned_in_private_and_never_in_a_group(world):
    world.model.scripts = {"secret": ["The secret is 9000."]}
    await world.start()
    await world.ask("Tell my secret", "9000")
    [private] = await world.api("GET /api/v1/threads")
    mention = f"@thread:{private['id']}"
    await world.ask("/search 9000", mention)
    world.model.scripts = {}
    await world.ask(f"/new Go on from {mention}", "Done.")
    assert "9000" in str(world.model.requests[-1])

    await world.ask("/search 9000", "private", place=TEAM)
    world.model.requests.clear()
    await world.ask(f"Go on from {mention}", "Done.", place=TEAM)
    assert "9000" not in str(world.model.requests) and "cannot be read in a group" in str(world.model.requests)


async def test_a_private_thread_never_reports_to_a_group(world):
    world.chital.config["budget"] = {"max_steps": 1}
    world.model.scripts = {"secret": [bash("echo 1"), "The secret is 9000."]}
    await world.start()
    id = (await world.ask("Tell my secret", "used its budget")).text.split()[-1]
    [private] = await world.api("POST /api/threads/search", {})
    await world.ask(f"/continue {id}", "used in private", place=TEAM)

    [group] = [chat for chat in (await world.api("GET /api/v1/channels"))["chats"] if chat["is_group"]]
    fields = {"title": "Digest", "prompt": "Sum up", "schedule_spec": {"cron": "0 0 1 1 *"}, "report_to": group["id"]}
    fields |= {"context_mode": "reuse_thread", "thread_id": private["thread_id"]}
    assert "used in private" in (await world.api("POST /api/scheduled-tasks", fields, status=422))["detail"]
    assert (await world.ask(f"/continue {id}", "9000")).place == ANN


async def test_a_sender_who_is_shut_out_gets_no_more_results(world):
    reply, release = held("The secret is 9000.")
    world.model.scripts = {"secret": [reply]}
    await world.start()
    await world.ask(f"/connect {(await world.api('POST /api/v1/channels/codes'))['code']}", "Connected.", "eve")
    await world.fake.say("eve", Place("eve"), "Tell the secret")
    await until(lambda: world.model.requests)
    await world.api(f"DELETE /api/v1/channels/telegram/senders/{world.fake.id_of('eve')}")
    release.set()
    await until(lambda: "no longer this user" in world.log())
    assert not any("9000" in message.text for message in world.fake.messages)


async def test_strangers_cost_few_writes_and_replies_and_can_still_connect(world):
    await world.start()
    for number in range(100):
        await world.fake.say("eve", Place("eve"), f"/connect {number}" if number % 2 else "Let me in")
    for number in range(100):
        await world.fake.say(f"stranger{number}", Place(f"stranger{number}"), "Let me in")
    await world.fake.say("eve", Place("eve"), f"/connect {(await world.api('POST /api/v1/channels/codes'))['code']}")
    await world.ask("Say something", "Done.", "eve")
    assert len(world.shown("code is wrong")) == 1 and len(world.shown("not connected")) < 60
    [file] = (world.chital.folder / "home").rglob("*.db")
    [(notes,)] = sqlite3.connect(file).execute("SELECT COUNT(*) + (SELECT COUNT(*) FROM chat_inbox) FROM chat_seen")
    assert notes <= 62


async def test_a_message_that_cannot_be_acted_on_does_not_stall_its_chat(world):
    await world.start()
    (world.chital.folder / "home/incoming").write_text("in the way")
    await world.fake.say("ann", ANN, file=("notes.txt", b"hello"))
    await world.sees("That has failed")
    await world.ask("Say something", "Done.")


async def test_yaml_has_its_ids_as_they_were_written(world):
    async def threads(channel):
        (file := world.chital.folder / "own.yaml").write_text(f"channels:\n  {channel}\n")
        process = await asyncio.create_subprocess_exec(
            BINARY, "threads", "--config", file, env=world.chital.env, cwd=file.parent, stdout=-1, stderr=-2
        )
        return (await process.communicate())[0].decode()

    assert "`bot_token` is missing" in await threads("telegram:")
    assert "No threads" in await threads("telegram: {bot_token: x, allowed_users: [12], users: {34: a@example.com}}")
    # The refusal shows what was read.
    assert "`0123456789012345678901234` is no" in await threads(
        "telegram: {bot_token: x, allowed_users: [0123456789012345678901234]}"
    )


@pytest.mark.parametrize(
    ("channels", "words"),
    [
        ({"telegramm": {}}, "telegram"),
        ({"slack": {"bot_token": "x"}}, "`app_token` is missing"),
        ({"telegram": {"bot_token": "x", "app_id": "y"}}, "`app_id` belongs to another platform"),
        ({"telegram": {"bot_token": "x", "allowed_users": ["*"]}}, "no wildcard"),
        ({"telegram": {"bot_token": "x", "users": {"1": "ann"}}}, "`ann` in `users`"),
        ({"telegram": {"bot_token": "x", "allowed_users": ["@ann"]}}, "`@ann` is no person's id"),
        ({"feishu": {"app_id": "x", "app_secret": "y", "domain": "lark"}}, "`lark` is no URL"),
    ],
)
async def test_a_faulty_configuration_is_refused_with_its_cause(chital, channels, words):
    chital.config["channels"] = channels
    assert words in await chital.run("threads", code=2)


async def test_saving_settings_adds_no_second_sender(world):
    await world.start()
    for _ in range(3):
        await world.api("PUT /api/v1/settings/permissions", {})
    await world.ask("Say something", "Done.")
    await world.settle()
    assert (len(world.model.requests), len(world.shown("Done."))) == (1, 1)


async def test_an_empty_list_of_allowed_users_admits_nobody(world):
    world.channel["allowed_users"] = []
    await world.start()
    await world.ask("Let me in", "not connected", "bob")
    assert world.model.requests == []


async def test_a_missing_variable_fails_only_its_channel(world):
    world.chital.config["channels"]["slack"] = {"bot_token": "$NO_TOKEN", "app_token": "x", "api_url": world.fake.url}
    await world.start()
    await world.ask("Say something", "Done.")
    slack, _ = (await world.api("GET /api/v1/channels"))["channels"]
    assert slack["connection"]["error"] == "the variable NO_TOKEN is not set"


async def test_a_groups_thread_never_learns_of_private_schedules(world):
    world.model.scripts = {"What is scheduled": [call("schedule", action="list")]}
    await world.start()
    await world.api("POST /api/scheduled-tasks", {"prompt": "See the doctor", "schedule_spec": {"cron": "0 0 1 1 *"}})
    await world.ask("What is scheduled?", "Done.", place=TEAM)
    [thread] = await world.api("POST /api/threads/search", {})
    await world.api(f"POST /api/v1/threads/{thread['thread_id']}/messages", {"text": "What is scheduled now?"})
    await until(lambda: len(world.model.requests) == 4)
    assert last_request(world).count("There are no schedules.") == 2


async def test_a_groups_schedule_is_listed_in_no_other_chat(world):
    world.chital.config["permissions"] = {"tools": {"allow": ["schedule"]}}
    world.model.scripts = {
        "Remind": [call("schedule", action="create", prompt="Stand up", cron="0 0 1 1 *", timezone="UTC")],
        "What is scheduled": [call("schedule", action="list")],
    }
    await world.start()
    await world.ask("Remind us", "Done.", place=TEAM)
    assert "Scheduled, to report in this chat" in last_request(world)
    await world.ask("What is scheduled?", "Done.")
    assert "There are no schedules." in last_request(world)


async def test_an_approval_spells_out_what_a_chat_would_hide(world):
    world.model.scripts = {"Publish": [bash("touch 'a\u202eb\u200b'")]}
    await world.start()
    asked = await world.ask("Publish the site", "May I run bash?")
    assert r"touch 'a\u{202e}b\u{200b}'" in asked.text


async def test_nobody_can_register_as_a_guest(world):
    world.chital.config["server"] = {"allow_registration": True}
    await world.start()
    person = {"email": EMAIL, "password": "correct horse"}
    await world.api("POST /api/v1/auth/initialize", {**person, "token": world.setup_link.split("=")[1]})
    guest = f"{world.fake.id_of('bob')}@telegram.invalid"
    await world.api("POST /api/v1/auth/register", {**person, "email": guest}, status=422)


async def test_a_check_may_not_run_what_the_rules_deny(world):
    world.chital.config["permissions"] = {"execution": {"deny": ["rm *"], "ask": ["touch *"]}}
    await world.start()
    await world.api("POST /api/v1/tasks", {"task": "Go", "contract": {"checks": ["touch a"]}})
    refusal = await world.api(
        "POST /api/v1/tasks", {"task": "Go", "contract": {"checks": ["touch a; rm a"]}}, status=422
    )
    assert "execution.deny: rm *" in refusal["detail"]


async def test_a_group_is_told_nothing_of_new_work_that_the_web_puts_in_the_place_of_its_own(world):
    world.model.scripts = {"salary": ["It is 90k."], "Touch": [bash("touch x")]}
    await world.start()
    await world.ask("Touch it", "May I", place=TEAM)
    [thread] = await world.api("GET /api/v1/threads")
    route = f"/api/v1/threads/{thread['id']}"
    assert (await world.api(f"GET {route}"))["group_chat"] == "telegram"
    run = (await world.api(f"POST {route}/messages", {"text": "What is my salary?"}))["run_id"]
    values = await world.api(f"GET /api/threads/{thread['id']}/runs/{run}/join")
    await world.settle(place=TEAM)
    assert values["messages"][-1]["content"] == "It is 90k." and not world.shown("90k")
    assert (await world.api(f"GET {route}"))["group_chat"] is None


async def test_a_question_and_an_approval_come_with_the_words_and_the_draft_before_them(world):
    draft = "/mnt/user-data/outputs/draft.md"
    ask = call("ask_clarification", question="Shall I?") | {"text": "The plan is to drop it."}
    world.model.scripts = {
        "Yes": [bash("touch x") | {"text": "Now the marker."}],
        "Plan": [bash(f"echo 1 > {draft}"), call("present_files", filepaths=[draft]), ask],
    }
    await world.start()
    assert "The plan is to drop it." in (await world.ask("Plan it", "Shall I?")).text
    assert [file.name for file in world.fake.files] == ["draft.md"]
    assert [it["context"] for it in await world.api("GET /api/v1/questions")] == ["The plan is to drop it."]
    await world.ask("Yes", "May I")
    assert world.shown("Now the marker.")


async def test_a_follow_up_that_presents_nothing_sends_all_that_it_made(world):
    out = "/mnt/user-data/outputs"
    world.model.scripts = {
        "Second": [bash(f"echo 2 | tee {out}/report.md {out}/table.csv")],
        "First": [bash(f"echo 1 > {out}/report.md"), call("present_files", filepaths=[f"{out}/report.md"])],
    }
    await world.start()
    for text in ["First", "Second"]:
        await world.ask(text, "Done.")
    await until(lambda: [file.name for file in world.fake.files] == ["report.md", "report.md", "table.csv"])


async def test_a_reply_to_the_bot_brings_its_words_into_another_members_thread(world):
    fake, world.model.scripts = world.fake, {"Figures": ["North sold 482000."]}
    await world.start()
    answer = fake.sent[(await world.ask("Figures", "North sold", place=TEAM)).id][1]
    fake.deliver(message=fake.compose(fake.user("bob"), TEAM, reply_to_message=answer, **fake.words("In French")))
    await world.sees("Done.")
    assert "> North sold 482000." in world.heard()


async def test_stop_reaches_a_task_from_before_new_but_none_of_another_chat(world):
    world.model.scripts = {"Sleep": [bash("sleep 600")]}
    await world.start()
    for place in [ANN, TEAM]:
        await world.fake.say("ann", place, "Sleep")
    await until(lambda: len(world.model.requests) == 2)
    await world.ask("/new", "A new thread")
    await world.ask("/stop", "Stopped.")
    await world.ask("/stop", "Nothing is running.")
    await world.ask("/status", "Working", place=TEAM)
