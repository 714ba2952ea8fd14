"""The peer in score.py: LangChain's deepagents on one job, in the current folder. It prints each message.

Its shell is unconfined, so score.py starts it in a sandbox.

Usage: python peer.py MODEL_URL MODEL CONTEXT_WINDOW TASK
"""

import sys

from deepagents import create_deep_agent  # type: ignore[import-not-found]
from deepagents.backends import LocalShellBackend  # type: ignore[import-not-found]
from langchain.agents.middleware import ModelCallLimitMiddleware  # type: ignore[import-not-found]
from langchain_openai import ChatOpenAI  # type: ignore[import-not-found]

MAX_MODEL_CALLS = 25
# deepagents does not itself tell the model where the user's files are.
INSTRUCTIONS = (
    "The user's files are in the working folder. Save the files that the user asks for there. "
    "The file tools see that folder as `/`. Shell commands start in it, so give them relative paths."
)


def main(url: str, model: str, context_window: str, task: str) -> None:
    agent = create_deep_agent(
        model=ChatOpenAI(
            model=model,
            base_url=url,
            api_key="unused",
            # The profile tells deepagents when to summarise.
            profile={"max_input_tokens": int(context_window)},
        ),
        system_prompt=INSTRUCTIONS,
        backend=LocalShellBackend(root_dir=".", inherit_env=True),
        middleware=[ModelCallLimitMiddleware(run_limit=MAX_MODEL_CALLS, exit_behavior="error")],
    )
    for update in agent.stream({"messages": [("user", task)]}, stream_mode="updates"):
        for node in ("model", "tools"):
            for message in (update.get(node) or {}).get("messages", []):
                print(message.pretty_repr(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
