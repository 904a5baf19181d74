"""The time of a whole semantic hit, in Sooner and in the peers, taking turns.

Every answer ends with the question that it was stored for, so that a wrong hit shows.
"""

import os
import random
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from gptcache import Cache
from gptcache.adapter import api
from gptcache.embedding import SBERT
from redisvl.extensions.cache.llm import SemanticCache
from redisvl.utils.vectorize import HFTextVectorizer
from sooner import Daemon, Hit, Package

TOKENS = 32
ENTRIES = 500  # GPTCache evicts at 1,000 by default
QUESTIONS = 60

Ask = Callable[[str], str | None]
TimeHit = Callable[[str], Hit]


def choose(files: dict[str, list[dict[str, Any]]], tokenizer: Any) -> tuple[list[str], dict[str, str]]:
    """Returns questions to store, and for rewordings that have TOKENS tokens, the question that each rewords."""
    pairs = [row for rows in files.values() for row in rows if row.get("same") and row["a"] != row["b"]]
    random.Random(1).shuffle(pairs)
    lengths = [[len(ids) for ids in tokenizer([row[side] for row in pairs])["input_ids"]] for side in "ab"]
    fitting = [row for row, a, b in zip(pairs, *lengths) if b == TOKENS and abs(a - b) <= 4]
    stored = list(dict.fromkeys(row["a"] for row in fitting + pairs))[:ENTRIES]
    return stored, {row["b"]: row["a"] for row in fitting}


def timed(threads: int, ask: Ask, question: str) -> Hit:
    torch.set_num_threads(threads)
    began = time.perf_counter()
    answer = ask(question)
    return (time.perf_counter() - began, answer) if answer else None


def redisvl(model: str, stored: list[str], original: dict[str, str], cleanup: ExitStack) -> tuple[str, Ask]:
    """RedisVL needs a Redis with the query engine. Without one, its embedding is a lower bound of a hit."""
    vectorizer = HFTextVectorizer(model)
    if not (url := os.environ.get("REDIS_URL")):
        return "RedisVL, embedding alone", lambda question: original[question] if vectorizer.embed(question) else None
    cache = SemanticCache(f"sooner-peers-{uuid.uuid4().hex}", vectorizer=vectorizer, redis_url=url)
    cleanup.callback(cache.delete)
    for question in stored:
        cache.store(question, question)
    return "RedisVL", lambda question: next((hit["response"] for hit in cache.check(question)), None)


def report(files: dict[str, list[dict[str, Any]]], package: Package, work: Path, rounds: int) -> None:
    embedding, gptcache = SBERT(package.model), Cache()
    api.init_similar_cache(str(work / "gptcache"), gptcache, embedding=embedding)
    stored, original = choose(files, embedding.model.tokenizer)
    daemon = Daemon(work, package)
    ours: dict[str, TimeHit] = {"Sooner's package": package.time_hit, "Sooner's socket": daemon.time_hit}
    times: dict[str, dict[str, list[float | None]]] = defaultdict(lambda: defaultdict(list))

    def right(hit: Hit, question: str) -> float | None:
        return hit[0] if hit and hit[1].endswith(original[question]) else None

    def restart() -> None:
        package.order(restart=str(work / "package"))
        daemon.restart()

    with ExitStack() as cleanup:
        asks: list[tuple[str, Ask]] = [
            ("GPTCache", partial(api.get, cache_obj=gptcache)),
            redisvl(package.model, stored, original, cleanup),
        ]
        peers: dict[str, TimeHit] = {
            f"{name}, {threads} thread{'s' * (threads > 1)}": partial(timed, threads, ask)
            for name, ask in asks
            for threads in sorted({1, torch.get_num_threads()})
        }
        cleanup.callback(daemon.stop)
        restart()
        for question in stored:
            package.store(question)
            daemon.store(question)
        vectors = list(embedding.model.encode(stored))
        gptcache.data_manager.import_data(stored, stored, vectors, [None] * len(stored))
        asked = [question for question in original if right(package.time_hit(question), question)][:QUESTIONS]

        for _ in range(rounds):
            restart()
            for state in ["after a restart", "warm"]:
                contenders = {f"{name}, {state}": hit for name, hit in ours.items()} | peers
                for question in asked:
                    for name in random.sample(list(contenders), len(contenders)):
                        times[name][question].append(right(contenders[name](question), question))

    asked = [question for question in asked if all(all(each[question]) for each in times.values())]
    taken = {name: [[t for t in each[question] if t] for question in asked] for name, each in times.items()}
    quiet = {name: median(min(each) for each in runs) for name, runs in taken.items()}
    fastest_peer = min(quiet[name] for name in peers)
    print(f"\n{len(asked)} questions, {len(stored)} entries, {rounds} rounds, kernel {package.facts['kernel']}\n")
    print("| | Best of the rounds | Median | Speed over the fastest peer |\n|---|--:|--:|--:|")
    for name in sorted(quiet, key=quiet.__getitem__):
        usual = median(t for each in taken[name] for t in each)
        print(f"| {name} | {1000 * quiet[name]:.1f} ms | {1000 * usual:.1f} ms | {fastest_peer / quiet[name]:.2f}× |")
