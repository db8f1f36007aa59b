"""Times queries in native DuckDB on one thread: duck.py FOLDER QUERIES_JSON REPEAT

The table `t` is the Parquet files in FOLDER's partitions. Prints each query's rows, as text, and its least CPU time.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import duckdb

CONFIG: dict[str, Any] = {"threads": 1, "autoinstall_known_extensions": False, "autoload_known_extensions": False}


def measure(connection: duckdb.DuckDBPyConnection, query: str, repeat: int) -> dict[str, Any]:
    rows = connection.execute(query).fetchall()
    times = []
    for _ in range(repeat):
        began = time.process_time()
        connection.execute(query).fetchall()
        times.append(time.process_time() - began)
    return {"rows": [[str(value) for value in row] for row in rows], "cpuMs": min(times) * 1000}


def main(folder: Path, queries: list[str], repeat: int) -> None:
    connection = duckdb.connect(config=CONFIG)
    files = sorted(str(path) for path in folder.glob("*=*/*.parquet"))
    connection.read_parquet(files, hive_partitioning=True).create_view("t")
    print(json.dumps([measure(connection, query, repeat) for query in queries]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]), int(sys.argv[3]))
