"""Write the vectors that sentence-transformers gives, for the encoder's tests to compare with.

python reference.py OUT                 the texts in texts.txt, as committed in this folder
python reference.py OUT --data $DATA    1,000 texts drawn from the labelled data
"""

import argparse
import base64
import json
import random
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

MODELS = [
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "sentence-transformers/all-MiniLM-L6-v2",
]
SAMPLE = 1000


def fits(model: SentenceTransformer, text: str) -> bool:
    return (
        len(model.tokenizer(text, verbose=False)["input_ids"]) <= model.max_seq_length
    )


def draw(data: Path, model: SentenceTransformer) -> list[str]:
    """Take texts that the model reads whole from each dev file in turn."""
    rng = random.Random(1)
    pools = []
    for path in sorted(data.glob("*/*.dev.jsonl")):
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
        pool = sorted({row.get("prompt") or row["a"] for row in rows})
        rng.shuffle(pool)
        pools.append(text for text in pool[:SAMPLE] if fits(model, text))
    texts: list[str] = []
    for _ in range(SAMPLE):
        texts += [
            text for pool in pools if (text := next(pool, None)) and text not in texts
        ]
        if len(texts) >= SAMPLE:
            return texts[:SAMPLE]
    raise SystemExit(f"{data} has fewer than {SAMPLE} usable texts")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    own = Path(__file__).with_name("texts.txt").read_text(encoding="utf-8").splitlines()
    for name in MODELS:
        model = SentenceTransformer(name, device="cpu")
        texts = (
            draw(args.data, model) if args.data else [t for t in own if fits(model, t)]
        )
        vectors = model.encode(texts, normalize_embeddings=True, batch_size=8)
        with (args.out / f"{Path(name).name}.jsonl").open("w", encoding="utf-8") as out:
            for text, vector in zip(texts, vectors, strict=True):
                packed = base64.b64encode(
                    np.asarray(vector, dtype="<f2").tobytes()
                ).decode()
                print(
                    json.dumps({"text": text, "vector": packed}, ensure_ascii=False),
                    file=out,
                )


if __name__ == "__main__":
    main()
