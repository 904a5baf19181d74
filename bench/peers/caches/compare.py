"""Compare GPTCache and RedisVL with Sooner, on one embedding model. bench/peers runs this."""

import argparse
import atexit
import json
import shutil
import tempfile
from pathlib import Path

import accuracy
import speed
from sooner import Package


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of labelled data, which holds cache/*.dev.jsonl")
    parser.add_argument("--only", choices=["accuracy", "speed"])
    parser.add_argument("--model", default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--vectors", type=Path, help="a file that keeps the texts' vectors for the next run")
    args = parser.parse_args()

    paths = sorted(args.data.glob("cache/*.dev.jsonl"))
    if not paths:
        parser.error(f"{args.data} holds no cache/*.dev.jsonl")
    files = {path.name: [json.loads(line) for line in path.read_bytes().splitlines()] for path in paths}
    package = Package(args.model)
    work = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, work)  # after GPTCache, which writes there at exit
    if args.only != "speed":
        accuracy.report(files, package, work, args.vectors or work / "vectors")
    if args.only != "accuracy":
        speed.report(files, package, work, args.rounds)


if __name__ == "__main__":
    main()
