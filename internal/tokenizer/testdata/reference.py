"""Write the reference tokenizer's ids as JSON lines, for the Go tests to compare.

    reference.py golden MODELS > golden.jsonl    our own texts
    reference.py data MODELS DATA > FILE         every text in the labelled data
    reference.py unicode MODELS > FILE           every code point, and seeded awkward mixtures

MODELS is the folder that holds both models, such as ~/.cache/sooner/models/sentence-transformers.
Check a FILE with: go test ./internal/tokenizer -run Reference -v -reference FILE
"""

import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path

from tokenizers import Tokenizer

MODELS = {"wordpiece": "all-MiniLM-L6-v2", "unigram": "paraphrase-multilingual-MiniLM-L12-v2"}

SENTENCES = [
    "",
    "How do I reset my password?",
    "Why wasn't my £1,250.99 transfer to O'Brien & Sons (ref. #A-17) sent?",
    "for i := range xs { sum += xs[i] * 2e-3 } // see https://example.com/a?b=c|d~e",
    "Pneumonoultramicroscopicsilicovolcanoconiosis is UNBELIEVABLY long",
    "如何修改每个月的还款日期？",
    "請問臺北到高雄的高鐵票價是多少？",
    "我的iPhone15在2024年3月买的，保修期还剩几个月……",
    "“退款”和「退貨」有什麼區別——請舉例。",
    "𠮷野家的𩸽鱼、龘和㐀怎么读",
    "Crème brûlée à Zürich, İstanbul, Straße, ΟΔΟΣ, Привет",
    "안녕하세요 こんにちは ｶﾞｷﾞ สวัสดีน้ำ नमस्ते مَرْحَبًا",
    "a" * 100,
    "a" * 101,
    "hmmmmmmm 0000000 !!!!!!! ....... 哈哈哈哈哈哈哈 wwwww",
]

FRAGMENTS = [
    *["card", "Refund", "ing", "42", "3.14", "000", "aaa", "..", "?", "##", "-", "还款", "臺灣", "。", "，"],
    *["😀", "👍🏽", "👨‍👩‍👧", "🇨🇳", "❤️", "1️⃣", "🫠", "™️"],
    *["ＡＢＣ", "１２３", "ﬁ", "㍿", "①", "½", "ｶ", "ﾞ", "Ａ", "²", "\uf900", "\u212b"],
    *["e\u0301", "\u0301", "\u0323\u0308", "\u1100\u1161", "\u11a8", "\u0e33", "\u0600", "\u094d", "İ", "¨"],
    *["\x00", "\x01", "\x1b", "\x7f", "\x85", "\xad", "\u200b", "\u200d", "\u202e", "\ufeff", "\ufffd", "\ue000"],
    *["[CLS]", "[SEP]", "[UNK]", "[MASK]", "[mask]", "[", "<s>", "</s>", "<unk>", "<mask>", "＜s＞", "＜unk＞", "<"],
    *[" ", " ", " ", "  ", "\t", "\n", "\r\n", "\r", "\x0b", "\xa0", "\u1680", "\u2028", "\u3000", "▁"],
]


def mixtures(count: int) -> Iterator[str]:
    rng = random.Random(1)
    for _ in range(count):
        yield "".join(rng.choices(FRAGMENTS, k=rng.randint(2, 9)))


def golden() -> Iterator[str]:
    yield from SENTENCES
    yield from (f"a{fragment}b {fragment}" for fragment in dict.fromkeys(FRAGMENTS))
    yield from mixtures(150)


def unicode() -> Iterator[str]:
    yield from (f"a{chr(c)}b {chr(c)}" for c in range(0x110000) if not 0xD800 <= c <= 0xDFFF)
    yield from mixtures(50_000)


def data(folder: Path) -> Iterator[str]:
    for path in sorted(folder.glob("*/*.jsonl")):
        with path.open(encoding="utf-8") as lines:
            for row in map(json.loads, lines):
                yield from (row[key] for key in ("a", "b", "prompt") if key in row)


def main(kind: str, models: str, folder: str = "") -> None:
    tokenizers = {key: Tokenizer.from_file(f"{models}/{name}/tokenizer.json") for key, name in MODELS.items()}
    for tokenizer in tokenizers.values():
        tokenizer.no_truncation()
        tokenizer.no_padding()
    for text in dict.fromkeys({"golden": golden(), "unicode": unicode(), "data": data(Path(folder))}[kind]):
        ids = {key: tokenizer.encode(text).ids for key, tokenizer in tokenizers.items()}
        print(json.dumps({"text": text, **ids}, separators=(",", ":")))


if __name__ == "__main__":
    main(*sys.argv[1:])
