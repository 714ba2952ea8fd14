"""What must hold of a thread at the end, given what its user did and saw."""

import collections
import contextlib
import dataclasses
import json
import re
import sqlite3

import jobs
import live_files

# Every way in which a call may fail here, and the words by which the model is told.
FAILURES = {
    "calls cut off": "cut off before it had finished",
    "waits ended by a steer": "These go on in the background",
    "calls denied": "the user was asked and denied it",
    "calls that met a full disk": "No space left on device|disk is nearly full|database or disk is full|disk I/O error",
}


@dataclasses.dataclass
class Account:
    """A thread as its user knows it. `unsure` has the steers that were not acknowledged, and `answers` those that were."""

    thread: str
    jobs: list = dataclasses.field(default_factory=list)
    steers: list = dataclasses.field(default_factory=list)
    unsure: list = dataclasses.field(default_factory=list)
    answers: dict = dataclasses.field(default_factory=dict)
    seen: list = dataclasses.field(default_factory=list)


def of_type(events, *kinds):
    return [event for event in events if event["type"] in kinds]


def by_call(events, kind):
    found = {(event.get("agent"), event["call"]): event for event in of_type(events, kind)}
    # A call that only reads, or that waits for a task, starts again after a crash.
    assert kind == "call_started" or len(found) == len(of_type(events, kind)), f"a call has two events {kind}"
    return found


def check_journal(account, events):
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1)), "the journal has a gap"
    for event in account.seen:
        assert events[event["seq"] - 1 : event["seq"]] == [event], "an event that was seen is lost or changed"


def check_messages(account, events):
    said = collections.Counter(event["text"] for event in of_type(events, "user_message") if "agent" not in event)
    for text in [*map(jobs.request, account.jobs), *account.steers]:
        assert said.pop(text, 0) == 1, f"`{text}` was acknowledged, and has not arrived once"
    assert all(text in account.unsure and count == 1 for text, count in said.items()), f"it got {said}"

    stops = [event for event in of_type(events, "run_stopped") if "agent" not in event]
    assert {event["outcome"] for event in stops} <= {"done", "crashed", "needs_approval"}, "a run has failed"
    answers = [event["answer"] for event in stops if event["outcome"] == "done"]
    assert all(any(it.startswith(f"At {job} lead {jobs.END}. Finished.") for it in answers) for job in account.jobs), answers
    assert set(account.steers) <= set(jobs.steers(answers[-1])), "the model has not heard a steer"
    endings = [event["status"] for event in of_type(events, "task_ended")]
    assert endings == ["completed"] * 2 * len(account.jobs) and len(of_type(events, "agent_started")) == len(endings)


def check_calls(account, events, tally):
    """Returns the marks of the commands that must have run, and of those that may have."""
    started, finished, answered = (by_call(events, it) for it in ["call_started", "call_finished", "approval_answered"])
    for key, answer in account.answers.items():
        assert key in answered and answered[key]["answer"] == answer, f"the answer to {key} is lost"
    must, may, passed = set(), set(), set()
    for reply in of_type(events, "model_replied"):
        stage, outcomes = reply["text"].partition(".")[0], []
        assert stage not in passed, f"`{stage}` was done again after it had worked"
        for position, call in enumerate(reply.get("calls", []), 1):
            key, arguments = (reply.get("agent"), f"{reply['step']}.{position}"), json.dumps(call["arguments"])
            result, marks = finished[key]["result"]["text"], re.findall(r"mark\d+-\w+", arguments)
            outcomes.append(jobs.has_worked(arguments, result))
            is_allowed = "-gated" not in arguments or key in answered and answered[key]["answer"] == "once"
            may.update(marks if key in started and is_allowed else [])
            # One in the background may be ended before it has begun.
            must.update(marks if outcomes[-1] and "background" not in arguments else [])
            if not outcomes[-1]:
                causes = [cause for cause, words in FAILURES.items() if re.search(words, result)]
                assert causes, f"call {key} failed with: {result}"
                assert is_allowed == (causes[0] != "calls denied"), f"call {key} did not heed its answer: {result}"
                tally[causes[0]] += 1
        if outcomes and all(outcomes):
            passed.add(stage)
    return must, may


def check_effects(traces, must, may, spoiled):
    ran = collections.Counter(traces.split())
    assert [mark for mark, count in ran.items() if count > 1] == [], "a command ran twice"
    assert must - set(ran) == set(), "a command has a result, but never ran"
    assert set(ran) - may == set(), "a command ran that the journal does not let start"
    assert [mark for mark in may if mark.partition("-")[0] in spoiled] == [], "a broken reply was acted on"


def check_live_database(file):
    with contextlib.closing(sqlite3.connect(file)) as bank:
        assert bank.execute("PRAGMA integrity_check").fetchall() == [("ok",)], "a database is torn"
        total = live_files.ACCOUNTS * live_files.BALANCE
        assert bank.execute("SELECT sum(balance) FROM accounts").fetchone() == (total,), "a database has half a commit"
