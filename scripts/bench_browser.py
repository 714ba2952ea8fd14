#!/usr/bin/env python3
"""Measures Chital's browser beside Playwright's MCP server, on the same 20 actions. docs/browser.md has the figures.

Usage: scripts/bench_browser.py [BINARY]

Run `scripts/test mcp` first, which installs that server. Both run under Chital, with the same Chromium and the same
scripted model. After each action the model needs to see a certain text. If the result lacks it, the model asks for a
snapshot, and that counts too.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
import threading
from collections.abc import Generator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from bench import ROUNDS, Call, Figures, Handler, report, run, scratch

PLAYWRIGHT = Path("target/mcp-servers/node_modules/@playwright/mcp/cli.js").resolve()
KINDS = ["Green", "Black", "Oolong", "White", "Pu-erh", "Herbal"]
TEAS = [f"{KINDS[number % len(KINDS)]} tea no. {number}" for number in range(1, 37)]
ABOUT = "It is picked in spring, rolled by hand and dried over charcoal, and keeps for two years in a closed tin."
FORM = """<h1>Checkout</h1><form action=/done>
<p><label>Full name <input name=name></label><p><label>Email <input name=email type=email></label>
<p><label>Street <input name=street></label><p><label>City <input name=city></label>
<p><label>Country <select name=country><option>France<option>China<option>Kenya</select></label>
<p><label><input type=checkbox name=gift onchange="note.hidden = !this.checked"> Gift wrap</label>
<p id=note hidden><label>Greeting <input name=greeting></label><p><button>Place order</button></form>"""


class Action(NamedTuple):
    verb: str
    role: str = ""
    name: str = ""
    text: str = ""
    sees: str = ""


ACTIONS = [
    Action("navigate", sees="Oolong tea no. 2"),
    Action("click", "link", "Next page", sees="tea no. 13"),
    Action("type", "textbox", "Search", "oolong"),
    Action("click", "button", "Find", sees="6 results"),
    Action("select", "select", "Sort by", "Price, descending", sees="Sorted by price"),
    Action("click", "link", "Oolong tea no. 14", sees="Brewing"),
    Action("click", "button", "Show reviews", sees="Review 8"),
    Action("type", "textbox", "Quantity", "3"),
    Action("click", "button", "Add to cart", sees="3 in the cart"),
    Action("back", sees="6 results"),
    Action("click", "link", "Checkout", sees="Place order"),
    Action("type", "textbox", "Full name", "Test Buyer"),
    Action("type", "textbox", "Email", "buyer@example.com"),
    Action("type", "textbox", "Street", "1 Tea Road"),
    Action("type", "textbox", "City", "杭州"),
    Action("select", "select", "Country", "China"),
    Action("click", "checkbox", "Gift wrap", sees="Greeting"),
    Action("type", "textbox", "Greeting", "Enjoy"),
    Action("click", "button", "Place order", sees="Test Buyer, buyer@example.com, 1 Tea Road, 杭州, China, on, Enjoy"),
    Action("click", "link", "Home", sees="Oolong tea no. 2"),
]


def listing(query: dict[str, str]) -> str:
    teas = [tea for tea in TEAS if query.get("q", "") in tea.lower()]
    start = int(query.get("start", 0))
    cards = "".join(
        f"<li><a href='/tea?name={tea}'>{tea}</a><p>{ABOUT}</p><b>{20 + len(tea)} yuan</b> <button>Save</button>"
        for tea in teas[start : start + 12]
    )
    return f"""<h1>{len(teas)} results</h1><p id=order>Newest first</p><label>Sort by <select
    onchange="order.textContent = 'Sorted by price'; teas.append(...[...teas.children].reverse())">
    <option>Newest<option>Price, descending</select></label><ul id=teas>{cards}</ul>
    <a href='/?start={start + 12}'>Next page</a>"""


def product(name: str) -> str:
    return f"""<h1>{name}</h1><p>{ABOUT}<h2>Brewing</h2><table><tr><th>Water<th>Time<tr><td>90 °C<td>2 minutes</table>
    <label>Quantity <input id=quantity value=1></label><button
    onclick="fetch('/cart').then(() => cart.textContent = quantity.value + ' in the cart')">Add to cart</button>
    <p id=cart></p><button onclick="fetch('/reviews').then(it => it.text()).then(it => reviews.innerHTML = it)">Show
    reviews</button><div id=reviews></div>"""


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        main = {
            "/tea": product(query.get("name", "")),
            "/checkout": FORM,
            "/done": f"<h1>Thank you</h1><p>{', '.join(query.values())}",
        }.get(url.path) or listing(query)
        menu = "".join(f"<li><a href='/?q={kind.lower()}'>{kind}</a>" for kind in KINDS)
        page = f"""<!doctype html><title>Tea shop</title><header><a href=/>Home</a><nav><ul>{menu}</ul></nav>
        <form action=/><input name=q aria-label=Search><button>Find</button></form><a href=/checkout>Checkout</a>
        </header><main>{main}</main><footer><a href=/terms>Terms</a> <a href=/privacy>Privacy</a></footer>"""
        if url.path == "/reviews":
            page = "".join(f"<p>Review {number}: smooth and sweet.</p>" for number in range(1, 9))
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(page.encode())

    def log_message(self, format: str, *args: object) -> None:
        """Requests are of no interest."""


def chital_call(action: Action, url: str, shown: str) -> Call:
    found = re.findall(rf"\[{action.role} (\d+): {re.escape(action.name)}[] ]", shown)
    arguments: dict[str, Any] = {"ref": int(found[-1])} if action.role else {}
    further: dict[str, Any] = {"navigate": {"url": url}, "type": {"text": action.text}, "select": {"options": [action.text]}}
    return f"browser_{action.verb}", arguments | further.get(action.verb, {})


def playwright_call(action: Action, url: str, shown: str) -> Call:
    role = action.role.replace("select", "combobox")
    found = re.findall(rf'{role} "{re.escape(action.name)}".*?\[ref=(\w+)', shown)
    arguments: dict[str, Any] = {"target": found[-1]} if action.role else {}
    further: dict[str, Any] = {"navigate": {"url": url}, "type": {"text": action.text}, "select": {"values": [action.text]}}
    verb = {"select": "select_option", "back": "navigate_back"}.get(action.verb, action.verb)
    return f"browser_{verb}", arguments | further.get(action.verb, {})


def shopping(url: str, is_playwright: bool, results: list[str]) -> Generator[Call]:
    """`results` has the result of every call so far."""
    for action in ACTIONS:
        yield (playwright_call if is_playwright else chital_call)(action, url, "\n".join(results))
        if action.sees not in results[-1]:
            yield "browser_snapshot", {}
        if action.sees not in results[-1] or results[-1].startswith("Error"):
            print(f"{action} gave {results[-1]}", file=sys.stderr)
            return
    yield "browser_close", {}


def measure(is_playwright: bool) -> Figures:
    results: list[str] = []

    class Reader(Handler):
        def read_request(self, body: bytes) -> None:
            results[:] = [it["content"] for it in json.loads(body)["messages"] if it["role"] == "tool"]

    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as shop:
        threading.Thread(target=shop.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{shop.server_port}"
        calls = shopping(f"http://{host}/", is_playwright, results)
        made: list[str] = []

        def job(step: int) -> Call | None:
            call = next(calls, None)
            made.extend([call[0]] if call else [])
            return call

        with scratch(job, Reader) as (model, home):
            config = json.loads((home / "chital.json").read_text())
            config["models"][0]["context_window"] = 1_000_000
            if is_playwright:
                offline = Path("crates/mcp-client/tests/servers/offline-chromium.json").resolve()
                flags = ["--headless", "--isolated", "--config", str(offline), "--executable-path", shutil.which("chromium")]
                flags += ["--no-sandbox"] if os.geteuid() == 0 else []
                server = {"command": "node", "args": [str(PLAYWRIGHT), *flags], "tool_name_prefix": False, "trusted": True}
                config["mcp_servers"] = {"browser": server}
            (home / "chital.json").write_text(json.dumps(config))
            run(home, 0, "run", "Order tea.", "--allow-host", host)
        shop.shutdown()
    if made[-1] != "browser_close":
        sys.exit("the actions were not all carried out")
    seconds = [gap / 1000 for gap in model.gaps_ms()[:-1]]
    return {
        "calls": len(seconds),
        "bytes of results": sum(len(result.encode()) for result in results[:-1]),
        "s for the first, with the start": seconds[0],
        "s for all": sum(seconds),
    }


if __name__ == "__main__":
    report({"Chital": lambda: measure(False), "Playwright's MCP server": lambda: measure(True)}, ROUNDS)
