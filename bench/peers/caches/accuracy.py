"""How often the peers hit at their default thresholds, and how often wrongly."""

import base64
import inspect
import shelve
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from gptcache import Cache, Config
from gptcache.adapter import api
from gptcache.manager import CacheBase, VectorBase, get_data_manager
from gptcache.processor.pre import get_prompt
from gptcache.similarity_evaluation import SearchDistanceEvaluation
from redisvl.extensions.cache.llm import SemanticCache
from sentence_transformers import SentenceTransformer
from sooner import Package

Row = dict[str, Any]
Embed = Callable[[str], np.ndarray]


def embedder(sooner: Package, saved: shelve.Shelf[bytes]) -> Embed:
    """Sooner's encoder, which is quicker. What it refuses as too long is cut short, as the peers would."""
    reference = SentenceTransformer(sooner.model, device="cpu")

    @cache
    def embed(text: str) -> np.ndarray:
        key = sooner.facts["weights"] + text
        if key not in saved:
            vector = base64.b64decode(sooner.order(embed=text)["vector"] or "")
            saved[key] = vector or reference.encode(text, normalize_embeddings=True).tobytes()
        return np.frombuffer(saved[key], "<f4")

    return embed


class Peer(Protocol):
    name: str

    def clear(self) -> None: ...
    def put(self, question: str, answer: str) -> None: ...
    def get(self, question: str) -> str | None: ...


class GPTCache:
    """GPTCache itself on SQLite and Faiss, with room enough that nothing is evicted."""

    name = "GPTCache"

    def __init__(self, embed: Embed, work: Path) -> None:
        self.index = {"dimension": len(embed("size")), "index_path": str(work / "faiss.index")}
        self.cache = Cache()
        self.cache.init(
            pre_embedding_func=get_prompt,
            embedding_func=lambda text, **_: embed(text),
            data_manager=get_data_manager(CacheBase("sqlite", sql_url="sqlite://"), self.new_index(), max_size=10**6),
            similarity_evaluation=SearchDistanceEvaluation(),
            config=Config(disable_report=True),
        )

    def new_index(self) -> Any:
        return VectorBase("faiss", **self.index)

    def clear(self) -> None:
        self.cache.data_manager.v = self.new_index()

    def put(self, question: str, answer: str) -> None:
        api.put(question, answer, cache_obj=self.cache)

    def get(self, question: str) -> str | None:
        return api.get(question, cache_obj=self.cache)


class RedisVLRule:
    """What RedisVL asks of Redis: the nearest entry of a flat index, within its default cosine distance."""

    name = "RedisVL's rule"
    distance = inspect.signature(SemanticCache).parameters["distance_threshold"].default

    def __init__(self, embed: Embed) -> None:
        self.embed = embed
        self.clear()

    def clear(self) -> None:
        self.vectors = np.empty((0, len(self.embed("size"))), "f4")
        self.answers: list[str] = []

    def put(self, question: str, answer: str) -> None:
        self.vectors = np.vstack([self.vectors, self.embed(question)])
        self.answers.append(answer)

    def get(self, question: str) -> str | None:
        distances = 1 - self.vectors @ self.embed(question)
        return self.answers[distances.argmin()] if self.answers and distances.min() <= self.distance else None


def share(count: int, total: int) -> str:
    return f"{count / total:.1%}" if total else "–"


def replay(peer: Peer, rows: list[Row]) -> list[str]:
    """Only misses are stored. The repeat of a stored prompt is an exact hit, and is not counted."""
    peer.clear()
    stored: set[str] = set()
    hits = wrong = 0
    for row in rows:
        if row["prompt"] in stored:
            continue
        answer = peer.get(row["prompt"])
        if answer is None:
            peer.put(row["prompt"], row["class"])
            stored.add(row["prompt"])
        else:
            hits, wrong = hits + 1, wrong + (answer != row["class"])
    return [share(hits, len(rows)), share(wrong, hits)]


def ask_pairs(peer: Peer, rows: list[Row]) -> list[str]:
    served: dict[bool, list[bool]] = {True: [], False: []}
    for row in rows:
        peer.clear()
        peer.put(row["a"], "answer")
        served[row["same"]].append(peer.get(row["b"]) is not None)
    return [share(sum(each), len(each)) for each in served.values()]


def report(files: dict[str, list[Row]], sooner: Package, work: Path, vectors: Path) -> None:
    with shelve.open(str(vectors)) as saved:
        embed = embedder(sooner, saved)
        peers: list[Peer] = [GPTCache(embed, work), RedisVLRule(embed)]
        for kind, measure, columns in [
            ("stream", replay, ["hit rate", "wrong share"]),
            ("pairs", ask_pairs, ["recall", "false hits"]),
        ]:
            heads = [kind.capitalize(), "Rows"] + [f"{peer.name}: {column}" for peer in peers for column in columns]
            print("\n| " + " | ".join(heads) + " |\n|---" + "|--:" * (len(heads) - 1) + "|")
            for name, rows in files.items():
                if f".{kind}." in name:
                    figures = [figure for peer in peers for figure in measure(peer, rows)]
                    print("| " + " | ".join([name.split(".")[0], f"{len(rows):,}", *figures]) + " |", flush=True)
