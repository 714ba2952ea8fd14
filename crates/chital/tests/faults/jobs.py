"""The job that every run does, and an agent that does it knowing only what its conversation shows."""

import json
import re

OUTPUTS = "/mnt/user-data/outputs"
# A command leaves its mark here, on the host, where no restore of the working folder reaches.
TRACES = "/mnt/traces"
# Long enough for each job to need a summary.
MUSING = " Let me think about that once more." * 140
LIVE_FILES = f"python3 {TRACES}/live_files.py"
# The stage at which the lead has done them all.
END = 9


def request(job):
    return f"Job {job} for lead."


def upload(job):
    return "".join(f"line {line} of upload {job}\n" for line in range(200))


def files(job):
    """What the job leaves in outputs."""
    parts = {"a": upload(job), "b": f"written {job}\n", "c": f"approved {job}\n"}
    parts |= {side: "".join(f"{number}\n" for number in range(job, job + 3000)) for side in ["left", "right"]}
    parts |= {"all": "".join(parts.values()), "mapped": "final"}
    return {f"{job}-{name}": text for name, text in parts.items()}


def stages(job, who, mark):
    """The calls of each reply. Each command has a mark of its own, so one that runs twice shows."""

    def command(name, work):
        trace = f"echo {mark}-{name} >> {TRACES}/started"
        return "bash", {"command": f"{trace}; sleep 0.05; cd {OUTPUTS} && {work} && echo worked"}

    def in_background(name, work):
        return "bash", {"command": f"echo {mark}-{name} >> {TRACES}/started; {work}", "background": True}

    if who != "lead":
        # `touch` needs approval.
        begin = command("gated", f"touch {job}-left") if who == "left" else command("plain", "true")
        return [[begin], [command("count", f"seq {job} {job + 2999} > {job}-{who}")]]
    return [
        [command("copy", f"cat ../uploads/in-{job} > {job}-a && {LIVE_FILES} prepare {job}")],
        [in_background("live", f"{LIVE_FILES} keep_open {job}")],
        [
            ("write_file", {"path": f"{OUTPUTS}/{job}-b", "content": f"written {job}\n"}),
            ("read_file", {"path": f"{OUTPUTS}/{job}-a"}),
            command("look", f"test -s {job}-a"),
        ],
        [("task", {"prompt": f"Job {job} for {side}.", "subagent_type": "bash"}) for side in ["left", "right"]],
        # A steer ends the wait of either tool.
        [("tasks", {"action": "wait"})],
        [command("gated", f"touch {job}-c && echo approved {job} > {job}-c")],
        [in_background("linger", f"tail -f {TRACES}/idle")],
        [command("finish", f"{LIVE_FILES} finish {job}")],
        [command("join", f"cat {job}-a {job}-b {job}-c {job}-left {job}-right > {job}-all")],
    ]


def has_worked(arguments, result):
    if "action" in arguments:
        return not re.search("^Error|These go on", result, re.MULTILINE)
    return not result.startswith(("Error", "Task failed", "[Stopped")) and (
        "worked" in result or "worked" not in arguments
    )


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(part["text"] for part in content)


def steers(text):
    return sorted(set(re.findall(r"Steer \d+\.", text)))


def notes(transcript):
    return " ".join(["Notes.", *sorted(set(re.findall(r"At \d+ lead \d+\.", transcript))), *steers(transcript)])


def facts(prompt):
    said = re.findall(r"Job (\d+) for lead", prompt)
    return json.dumps([{"text": f"Likes the number {job}.", "category": "context"} for job in said])


def position(messages, is_lead):
    """The job, the agent, and the stage that is due: the last one again, unless all its calls have worked."""
    said = " ".join(map(text_of, messages[1:]))
    job, who = re.search(r"Job (\d+) for (\w+)", said).groups() if not is_lead else (0, "lead")
    job = int(job) or max(map(int, re.findall(r"(?:Job|At) (\d+) (?:for )?lead", said)))
    stage = max(map(int, re.findall(rf"At {job} {who} (\d+)\.", said)), default=0)
    last = next((message for message in reversed(messages) if message["role"] == "assistant"), {})
    results = {message["tool_call_id"]: text_of(message) for message in messages if message["role"] == "tool"}
    calls = last.get("tool_calls", []) if f"At {job} {who} {stage}." in text_of(last) else []
    is_over = bool(calls) and all(has_worked(call["function"]["arguments"], results[call["id"]]) for call in calls)
    return job, who, stage + is_over


def reply(messages, job, who, stage, mark):
    """Its text and its calls. The answer names every steer that has been heard."""
    text, plan = f"At {job} {who} {stage}.", stages(job, who, mark)
    if stage < len(plan):
        return text + MUSING * (who == "lead"), plan[stage]
    return " ".join([text, "Finished.", *steers(" ".join(map(text_of, messages)))]), []
