"""Makes a `vector` for each item from its title, with a small sentence model that runs on a CPU.

    pip install sentence-transformers
    python examples/item_vectors.py movies.csv --id movieId --text title > vectors.jsonl
    freshrec load vectors.jsonl

The first run downloads the model, about 90 MB. Use one model for the whole catalogue.
"""

import argparse
import csv
import json
from pathlib import Path

from sentence_transformers import SentenceTransformer

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("file", type=Path, help="a CSV file with a header, and a row for each item")
parser.add_argument("--id", default="item", help="the column of ids")
parser.add_argument("--text", nargs="+", default=["title"], help="the columns to read")
parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a name or a folder")
flags = parser.parse_args()

with flags.file.open(newline="", encoding="utf-8-sig") as file:
    texts = {row[flags.id]: ". ".join(row[name] for name in flags.text) for row in csv.DictReader(file)}

vectors = SentenceTransformer(flags.model).encode(list(texts.values()))
for item, vector in zip(texts, vectors.tolist(), strict=True):
    print(json.dumps({"op": "item", "item": item, "vector": [round(value, 4) for value in vector]}))
