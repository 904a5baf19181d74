"""Runs hnswlib for the index benchmark: a JSON step a line in, an outcome a line out."""

import json
import sys
import time
from pathlib import Path

import hnswlib
import numpy as np


def main() -> None:
    path, dim, entries = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    # Where the newly built index is kept for later runs, if anywhere.
    kept = Path(sys.argv[4]) if sys.argv[4] else None
    vectors = np.memmap(path, dtype="<f4", mode="r").reshape(-1, dim)
    # The vectors have length 1, so the inner product is the cosine, and cheaper.
    index = hnswlib.Index(space="ip", dim=dim)
    index.init_index(entries, M=16, ef_construction=200, allow_replace_deleted=True)
    index.set_num_threads(1)

    # A label is not used twice: hnswlib may still hold it as a deleted element.
    ids: list[int] = []
    labels: dict[int, int] = {}
    for line in sys.stdin:
        step = json.loads(line)
        remove, add, search = (step[key] or [] for key in ("remove", "add", "search"))
        new = list(range(len(ids), len(ids) + len(add)))
        old = [labels.pop(i) for i in remove]
        labels.update(zip(add, new))
        ids.extend(add)
        added, queries, found = vectors[add], vectors[search], np.empty((0, 1), int)

        began = time.thread_time()
        for label in old:
            index.mark_deleted(label)
        if add and kept and kept.exists():
            index = hnswlib.Index(space="ip", dim=dim)
            index.load_index(str(kept), allow_replace_deleted=True)
            index.set_num_threads(1)
        elif add:
            index.add_items(added, new, replace_deleted=True)
        if search:
            index.set_ef(step["beam"])
            found, _ = index.knn_query(queries, k=1)
        seconds = time.thread_time() - began

        if kept:
            timing = kept.with_suffix(".seconds")
            if not kept.exists():
                timing.write_text(str(seconds))
                index.save_index(str(kept))
            seconds, kept = float(timing.read_text()), None

        outcome = {
            "found": [ids[label] for label in found[:, 0]],
            "seconds": seconds,
            "bytes": index.index_file_size(),
        }
        print(json.dumps(outcome), flush=True)


if __name__ == "__main__":
    main()
