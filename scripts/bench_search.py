#!/usr/bin/env python3
"""Measures project search at scale with a release build, which CHITAL_BIN names. docs/search.md has the figures.

It generates documents of ten passages each, half in English and half in Chinese, and measures three things: how soon
keyword search is ready after they are added, how long a search takes, and what adding one more document costs.

Embedding 100,000 passages on a small CPU takes hours, so this does not. The real model embeds a sample, whose pace is
reported, and the sample's vectors are copied to all other passages. A search compares every vector, so it does the same
work as with real ones. This says nothing about the quality of hits.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

PASSAGES_PER_DOCUMENT = 10
VOCABULARY = 60_000
SAMPLE_DOCUMENTS = 10
ADDITIONS = 15
TARGET_MILLISECONDS = 50
# The commonest words of a language are stop words, and make up about half of a text.
COMMONEST_ENGLISH = (
    "the of and to a in is that for it as was with be by on not he i this are or his from at which but have an had they"
    " you were their all we can her has there been if more when will would who so no"
)
COMMONEST_CHINESE = "的 了 在 是 我 有 和 就 不 也 都 一个 上 到 要 你 会 着 没有 这"


@dataclass
class Language:
    """Words whose frequencies follow Zipf's law, as those of real text do."""

    words: list[str]
    space: str
    full_stop: str
    # A paragraph of about 700 bytes has this many sentences, each of this many words.
    sentences: int
    sentence_words: int

    def __post_init__(self) -> None:
        self.weights = list(itertools.accumulate(1 / (rank + 2.7) for rank in range(len(self.words))))

    def sentence(self, generator: random.Random) -> list[str]:
        return generator.choices(self.words, cum_weights=self.weights, k=self.sentence_words)

    def paragraph(self, sentences: list[list[str]]) -> str:
        return "".join(self.space.join(words) + self.full_stop for words in sentences).strip()


def languages(generator: random.Random) -> list[Language]:
    syllables = ["".join(parts) for parts in itertools.product("bcdfghklmnprstvw", "aeiou", ["", "n", "r", "t"])]
    characters = [chr(code) for code in generator.sample(range(0x4E00, 0x9FA5), 3500)]
    weights = list(itertools.accumulate(1 / (rank + 10) for rank in range(len(characters))))
    english, chinese = dict.fromkeys(COMMONEST_ENGLISH.split()), dict.fromkeys(COMMONEST_CHINESE.split())
    while len(english) < VOCABULARY:
        english["".join(generator.choices(syllables, k=generator.choice([2, 2, 3])))] = None
    while len(chinese) < VOCABULARY:
        chinese["".join(generator.choices(characters, cum_weights=weights, k=generator.choice([2, 2, 2, 3])))] = None
    return [Language(list(english), " ", ". ", 6, 18), Language(list(chinese), "", "。", 7, 16)]


class Corpus:
    def __init__(self) -> None:
        self.generator = random.Random(1)
        self.languages = languages(self.generator)
        # For each document, five to nine consecutive words of it, and its name.
        self.questions: list[tuple[str, str]] = []

    def write(self, folder: Path, count: int) -> Path:
        folder.mkdir()
        for _ in range(count):
            name, language = f"{len(self.questions)}.md", self.languages[len(self.questions) % 2]
            paragraphs = [
                [language.sentence(self.generator) for _ in range(language.sentences)]
                for _ in range(PASSAGES_PER_DOCUMENT)
            ]
            (folder / name).write_text("\n\n".join(map(language.paragraph, paragraphs)), encoding="utf-8")
            words = self.generator.choice(self.generator.choice(paragraphs))[: self.generator.randint(5, 9)]
            self.questions.append((language.space.join(words), name))
        return folder


@dataclass
class Home:
    binary: Path
    folder: Path

    def command(self, *arguments: str | Path, embeddings: bool) -> list[str]:
        config = self.folder.parent / "chital.json"
        config.write_text(json.dumps({"memory": {"embeddings": {"enabled": embeddings}}}))
        return [str(self.binary), "project", *map(str, arguments), "--json", "--config", str(config)]

    def environment(self) -> dict[str, str]:
        return os.environ | {"CHITAL_HOME": str(self.folder)}

    def run(self, *arguments: str | Path, embeddings: bool = False) -> tuple[float, str]:
        """The seconds that a command took, and what it printed."""
        command, began = self.command(*arguments, embeddings=embeddings), time.perf_counter()
        done = subprocess.run(command, env=self.environment(), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"`project {arguments[0]}` failed: {done.stderr[-1000:]}")
        return time.perf_counter() - began, done.stdout

    def state(self, project: str, *, embeddings: bool = False) -> dict[str, int]:
        state: dict[str, int] = json.loads(self.run("index", project, embeddings=embeddings)[1])["index"]
        return state

    def search(self, label: str, questions: list[tuple[str, str]], *, embeddings: bool) -> float:
        """Prints how long searches take, and returns the 99th percentile in milliseconds."""
        times, found, pipe = [], 0, subprocess.PIPE
        command, asked = self.command("search", "large", "-", embeddings=embeddings), time.perf_counter()
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8", env=self.environment()) as process:
            assert process.stdin and process.stdout
            for query, name in questions:
                print(query, file=process.stdin, flush=True)
                line = process.stdout.readline()
                times.append(1000 * (time.perf_counter() - asked))
                found += any(Path(hit["path"]).name == name for hit in json.loads(line))
                asked = time.perf_counter()
        # The first query of each language loads what that needs.
        first, rest = sum(times[:2]), times[2:]
        slow = statistics.quantiles(rest, n=100)[98]
        print(
            f"Search {label}: median {statistics.median(rest):.1f} ms, p99 {slow:.1f} ms over {len(rest)} queries, after"
            f" {first:.0f} ms to start. {100 * found / len(questions):.0f}% had their document among ten hits.",
            flush=True,
        )
        return slow

    def copy_vectors(self) -> None:
        """Gives each passage of the large project one of the sample's vectors."""
        with closing(sqlite3.connect(self.folder / "chital.db")) as database, database:
            own = "SELECT key, model FROM search_collections JOIN projects ON search_collections.owner = id WHERE name = ?"
            (large, _), (_, model) = (database.execute(own, [name]).fetchone() for name in ("large", "sample"))
            vectors = [vector for (vector,) in database.execute("SELECT vector FROM search_vectors")]
            keys = [key for (key,) in database.execute("SELECT key FROM search_entries WHERE collection = ?", [large])]
            database.executemany("INSERT INTO search_vectors VALUES (?, ?)", zip(keys, itertools.cycle(vectors)))
            database.execute(
                "UPDATE search_collections SET model = ?, embedded = ? WHERE key = ?", [model, max(keys), large]
            )


def measure(binary: Path, scratch: Path, documents: int, queries: int) -> bool:
    corpus, home, empty = Corpus(), Home(binary, scratch / "home"), Home(binary, scratch / "empty")
    pile = corpus.write(scratch / "pile", documents)
    pairs = corpus.generator.sample(range(documents // 2), min(queries, documents) // 2)
    questions = [corpus.questions[2 * pair + language] for pair in pairs for language in (0, 1)]
    home.run("create", "large")
    seconds, state = home.run("add", "large", pile)[0], home.state("large")
    megabytes = sum(file.stat().st_size for file in pile.iterdir()) / 1e6
    print(
        f"Keyword search is ready {seconds:.0f} s after adding {documents} documents of {megabytes:.0f} MB, which make"
        f" {state['passages']} passages. The database has {(home.folder / 'chital.db').stat().st_size / 1e6:.0f} MB.",
        flush=True,
    )
    slowest = home.search("by keywords", questions, embeddings=False)

    into_large, into_empty = [], []
    for number in range(ADDITIONS):
        one = corpus.write(scratch / f"one{number}", 1)
        empty.run("create", f"empty{number}")
        into_empty.append(1000 * empty.run("add", f"empty{number}", one)[0])
        into_large.append(1000 * home.run("add", "large", one)[0])
    print(
        f"Adding and indexing one more: median {statistics.median(into_large):.0f} ms, slowest {max(into_large):.0f} ms."
        f" In an empty project of another home: {statistics.median(into_empty):.0f} ms and {max(into_empty):.0f} ms.",
        flush=True,
    )

    home.run("create", "sample")
    home.run("add", "sample", corpus.write(scratch / "sample", SAMPLE_DOCUMENTS))
    began, sample = time.perf_counter(), home.state("sample", embeddings=True)
    if sample["waiting_passages"] > 0:
        sys.exit("The embedding model cannot be used; `chital doctor` says why.")
    pace = sample["passages"] / (time.perf_counter() - began)
    print(
        f"The model embeds {pace:.1f} passages a second, so all would take {state['passages'] / pace / 3600:.1f} hours."
        f" That is NOT done here: the vectors of {sample['passages']} passages are copied to the others.",
        flush=True,
    )
    home.copy_vectors()
    return max(slowest, home.search("by keywords and meaning", questions, embeddings=True)) < TARGET_MILLISECONDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--documents", type=int, default=10_000)
    parser.add_argument("--queries", type=int, default=1000)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the documents and the homes")
    options = parser.parse_args()
    binary = Path(os.environ.get("CHITAL_BIN", "target/release/chital")).resolve()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (options.keep or Path(temporary)).resolve()
        scratch.mkdir(exist_ok=True)
        return 0 if measure(binary, scratch, options.documents, options.queries) else 1


if __name__ == "__main__":
    sys.exit(main())
