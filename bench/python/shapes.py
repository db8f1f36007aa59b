"""Writes a table of one production shape as Delta and as Iceberg: shapes.py OUT SHAPE SCALE TIMES

They go to OUT/bench/{delta,iceberg}/SHAPE_SCALExTIMES, and OUT/NAME.json says what they hold. SCALE shrinks a shape
for a trial, and TIMES multiplies its files or its snapshots. Each has the columns `id`, `v` and `part`.

To be quick and small, copies of a data file are hard links, and of many files only those that a lookup reads exist.
"""

import json
import os
import random
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from raw_metadata import Layout, write_delta, write_iceberg
from rows import WORDS

COLUMNS = 1000
EMBEDDING_WIDTH = 768
FILES = 300_000
SNAPSHOTS = 20_000
ROWS_PER_SMALL_FILE = 1000
LOOKUPS = 20


def keyed(first: int, rows: int, **columns: pa.Array) -> pa.Table:
    ids = pa.array(range(first, first + rows), pa.int64())
    return pa.table({"id": ids, "v": pa.repeat(pa.scalar(0, pa.int64()), rows), **columns})


def wide(scale: float) -> pa.Table:
    """Measurements, counts and labels in turn."""
    rows = round(15_000 * scale)
    labels = pa.array(WORDS.split())
    columns = {}
    for n in range(COLUMNS - 3):
        noise = pc.random(rows, initializer=n)
        whole = pc.cast(pc.floor(pc.multiply(noise, 1000 if n % 3 == 1 else len(labels))), pa.int32())
        columns[f"c{n}"] = [noise, whole, labels.take(whole) if n % 3 == 2 else None][n % 3]
    return keyed(0, rows, **columns)


def long_text(scale: float) -> pa.Table:
    """Documents of up to 20 kB, and one of 1 MB in every 500."""
    rng = random.Random(3)
    corpus = " ".join(rng.choices(WORDS.split(), k=400_000))
    rows = round(5000 * scale)
    lengths = [1_000_000 if n % 500 == 250 else rng.randrange(20_000) for n in range(rows)]
    starts = [rng.randrange(len(corpus) - length) for length in lengths]
    return keyed(0, rows, text=pa.array([corpus[at : at + n] for at, n in zip(starts, lengths, strict=True)]))


def lists(scale: float) -> pa.Table:
    """An embedding that only the newest fifth of the rows have."""
    filled = round(15_000 * scale)
    offsets = pa.array([0] * 4 * filled + [n * EMBEDDING_WIDTH for n in range(filled + 1)], pa.int32())
    values = pc.cast(pc.random(filled * EMBEDDING_WIDTH, initializer=4), pa.float32())
    return keyed(0, 5 * filled, embedding=pa.ListArray.from_arrays(offsets, values))


def write_parquet(data: pa.Table, path: Path) -> int:
    """One row group, with parquet-mr's default pages."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"compression": "snappy", "max_rows_per_page": 20_000, "write_page_index": True, "store_schema": False}
    pq.write_table(data, path, row_group_size=len(data), write_batch_size=64, **options)
    return path.stat().st_size


def link(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    os.link(source, target)


def copies(delta: Path, data: pa.Table, times: int) -> Layout:
    """The same rows in each of `times` partitions."""
    layout = Layout(data.schema, files=times, rows_per_file=len(data), id_step=0, files_per_part=1)
    layout.file_size = write_parquet(data, delta / layout.path(0))
    for n in range(1, times):
        link(delta / layout.path(0), delta / layout.path(n))
    layout.lookups = [(0, len(data) - 1 - n * len(data) // LOOKUPS) for n in range(LOOKUPS)]
    return layout


def small_files(delta: Path, files: int, versions: int) -> Layout:
    """Ids ascend through the files."""
    rows = ROWS_PER_SMALL_FILE
    layout = Layout(keyed(0, 1).schema, files, rows, id_step=rows, files_per_part=1000, versions=versions)
    for n in range(0, files, max(1, files // LOOKUPS)):
        path = delta / layout.path(n)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Plain values give every file the same size.
        pq.write_table(keyed(n * rows, rows), path, compression="none", use_dictionary=False, store_schema=False)
        layout.file_size = path.stat().st_size
        layout.lookups.append((n // layout.files_per_part, n * rows + rows // 2))
    return layout


SHAPES: dict[str, Callable[[Path, float, int], Layout]] = {
    "columns": lambda delta, scale, times: copies(delta, wide(scale), times),
    "text": lambda delta, scale, times: copies(delta, long_text(scale), times),
    "lists": lambda delta, scale, times: copies(delta, lists(scale), times),
    "files": lambda delta, scale, times: small_files(delta, round(FILES * scale) * times, versions=10),
    "snapshots": lambda delta, scale, times: small_files(delta, LOOKUPS, round(SNAPSHOTS * scale) * times),
}


def main(out: Path, shape: str, scale: str, times: str) -> None:
    name = f"{shape}_{scale}x{times}"
    delta = out / "bench/delta" / name
    iceberg = out / "bench/iceberg" / name
    for folder in (delta, iceberg):
        shutil.rmtree(folder, ignore_errors=True)

    layout = SHAPES[shape](delta, float(scale), int(times))
    for path in delta.glob("part=*/*.parquet"):
        link(path, iceberg / "data" / path.relative_to(delta))
    write_delta(delta, layout)
    write_iceberg(iceberg, f"s3://bench/iceberg/{name}", layout)

    facts = {
        "files": layout.files,
        "rowsPerFile": layout.rows_per_file,
        "versions": layout.versions,
        "lastColumn": layout.schema.names[-1],
        "lookups": [{"part": part, "id": key} for part, key in layout.lookups],
    }
    (out / f"{name}.json").write_text(json.dumps(facts))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), *sys.argv[2:])
