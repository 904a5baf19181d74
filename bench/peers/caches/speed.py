"""The time of a whole semantic hit, in Sooner and in the peers, taking turns."""

import random
import time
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
from redisvl.utils.vectorize import HFTextVectorizer
from sooner import Daemon, Package

TOKENS = 32
ENTRIES = 500  # GPTCache evicts at 1,000 by default
QUESTIONS = 60

TimeHit = Callable[[str], float | None]


def choose(files: dict[str, list[dict[str, Any]]], tokenizer: Any) -> tuple[list[str], list[str]]:
    """Returns questions to store, and rewordings of some of them that have TOKENS tokens."""
    pairs = [row for rows in files.values() for row in rows if row.get("same") and row["a"] != row["b"]]
    random.Random(1).shuffle(pairs)
    lengths = [[len(ids) for ids in tokenizer([row[side] for row in pairs])["input_ids"]] for side in "ab"]
    fitting = [row for row, a, b in zip(pairs, *lengths) if b == TOKENS and abs(a - b) <= 4]
    stored = list(dict.fromkeys(row["a"] for row in fitting + pairs))[:ENTRIES]
    return stored, list(dict.fromkeys(row["b"] for row in fitting))


def timed(threads: int, hit: Callable[[str], object], question: str) -> float | None:
    torch.set_num_threads(threads)
    began = time.perf_counter()
    answer = hit(question)
    return time.perf_counter() - began if answer else None


def report(files: dict[str, list[dict[str, Any]]], package: Package, work: Path, rounds: int) -> None:
    embedding, gptcache = SBERT(package.model), Cache()
    api.init_similar_cache(str(work / "gptcache"), gptcache, embedding=embedding)
    peers: dict[str, TimeHit] = {}
    for name, hit in {
        "GPTCache": partial(api.get, cache_obj=gptcache),
        "RedisVL, embedding alone": HFTextVectorizer(package.model).embed,
    }.items():
        for threads in sorted({1, torch.get_num_threads()}):
            peers[f"{name}, {threads} thread{'s' * (threads > 1)}"] = partial(timed, threads, hit)

    daemon = Daemon(work, package)
    ours: dict[str, TimeHit] = {"Sooner's package": package.time_hit, "Sooner's socket": daemon.time_hit}
    times: dict[str, dict[str, list[float | None]]] = defaultdict(lambda: defaultdict(list))

    def restart() -> None:
        package.order(restart=str(work / "package"))
        daemon.restart()

    with ExitStack() as cleanup:
        cleanup.callback(daemon.stop)
        restart()
        stored, asked = choose(files, embedding.model.tokenizer)
        for question in stored:
            package.store(question)
            daemon.store(question)
        vectors = list(embedding.model.encode(stored))
        gptcache.data_manager.import_data(stored, ["answer"] * len(stored), vectors, [None] * len(stored))
        asked = [question for question in asked if package.time_hit(question)][:QUESTIONS]

        for _ in range(rounds):
            restart()
            for state in ["after a restart", "warm"]:
                contenders = {f"{name}, {state}": hit for name, hit in ours.items()} | peers
                for question in asked:
                    for name in random.sample(list(contenders), len(contenders)):
                        times[name][question].append(contenders[name](question))

    asked = [question for question in asked if all(all(each[question]) for each in times.values())]
    taken = {name: [[t for t in each[question] if t] for question in asked] for name, each in times.items()}
    quiet = {name: median(min(each) for each in runs) for name, runs in taken.items()}
    fastest_peer = min(quiet[name] for name in peers)
    print(f"\n{len(asked)} questions, {len(stored)} entries, {rounds} rounds, kernel {package.facts['kernel']}\n")
    print("| | Best of the rounds | Median | Speed over the fastest peer |\n|---|--:|--:|--:|")
    for name in sorted(quiet, key=quiet.__getitem__):
        usual = median(t for each in taken[name] for t in each)
        print(f"| {name} | {1000 * quiet[name]:.1f} ms | {1000 * usual:.1f} ms | {fastest_peer / quiet[name]:.2f}× |")
