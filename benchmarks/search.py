"""Times an index of a million short documents against bare tantivy, and searches of it through the API.

usage: python benchmarks/search.py [DOCUMENTS]

Bare tantivy is given the same rows, already in a Python list, and stores and indexes the same columns.
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median, quantiles
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
import tantivy
from ours import Tidemill

ROUNDS = 3


def documents(count):
    random = Random(1)
    syllables = [a + b for a in "bdfgklmnprstvz" for b in ("a", "e", "i", "o", "u", "an", "er")]
    words = ["".join(random.choices(syllables, k=random.randint(2, 4))) for _ in range(50_000)]
    # As in real text, a few words are very common.
    pool = random.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=1_000_000)
    return [(n, " ".join(random.choices(words, k=2)), " ".join(random.choices(pool, k=10))) for n in range(count)]


def bare(rows):
    with tempfile.TemporaryDirectory() as folder:
        began, builder = time.time(), tantivy.SchemaBuilder()
        builder.add_integer_field("id", stored=True, indexed=True)
        for name in ("name", "body"):
            builder.add_text_field(name, stored=True)
        writer = tantivy.Index(builder.build(), folder).writer(200_000_000)
        for number, name, body in rows:
            writer.add_document(tantivy.Document(id=number, name=name, body=body))
        writer.commit()
        writer.wait_merging_threads()
        return time.time() - began


def searches(bench, rows):
    random, times = Random(2), []
    for _, name, body in random.sample(rows, 50):
        word = name.split()[0]
        for text in (name, word, word[:3], word[1] + word[0] + word[2:], " ".join(body.split()[:2])):
            began = time.time()
            found = bench.api(f"/jobs/find/search?q={quote(text)}")
            times.append((time.time() - began) * 1000)
            assert found["total"], text
    return {"median": round(median(times), 1), "95th percentile": round(quantiles(times, n=20)[-1], 1)}


def main(count=1_000_000):
    rows = documents(count)
    with tempfile.TemporaryDirectory() as name:
        bench = Tidemill("Tidemill", Path(sys.prefix), folder := Path(name))
        pq.write_table(pa.table(list(zip(*rows, strict=True)), ["id", "name", "body"]), folder / "docs.parquet")
        project = {
            "connections": {"here": {"kind": "files", "path": "."}},
            "jobs": {
                "load": {"sync": {"from": "here", "tables": ["docs"]}},
                "find": {"index": {"query": "from raw.docs", "key": "id", "text": ["name", "body"]}},
            },
        }
        bench.define(**project)
        with bench.up():
            bench.run("load")
            ours, theirs = [], []
            for _ in range(ROUNDS):
                for index in folder.glob(".tidemill/jobs/*/index"):
                    shutil.rmtree(index)
                ours.append(bench.run("find")[0])
                theirs.append(bare(rows))
            figures = {
                "build, s": median(ours),
                "bare tantivy, s": median(theirs),
                "unchanged, s": bench.run("find")[0],
            }
            print(
                json.dumps(
                    {name: round(value, 2) for name, value in figures.items()} | {"search, ms": searches(bench, rows)}
                )
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
