"""Writes Delta's and Iceberg's metadata directly. Their libraries take many minutes for millions of files."""

import io
import json
import os
import uuid
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

START_MS = 1_700_000_000_000
FILES_PER_ROW_GROUP = 100_000
FILES_PER_MANIFEST = 10_000
FILES_PER_BLOCK = 500
LINKS_PER_FILE = 50_000
FIRST_SNAPSHOT_ID = 4 * 10**18
PRIMITIVES = {"int32": "int", "int64": "long", "float": "float", "double": "double", "string": "string"}


@dataclass
class Layout:
    """File n holds the ids from `n * id_step` on, in the partition `n // files_per_part`."""

    schema: pa.Schema
    files: int
    rows_per_file: int
    id_step: int
    files_per_part: int
    versions: int = 1
    file_size: int = 0
    # The partition and id of rows whose files exist.
    lookups: list[tuple[int, int]] = field(default_factory=list)

    def path(self, n: int) -> str:
        return f"part={n // self.files_per_part}/part-{n:036}.parquet"


def delta_type(arrow: pa.DataType) -> Any:
    if pa.types.is_list(arrow):
        return {"type": "array", "elementType": delta_type(arrow.value_type), "containsNull": True}
    return "integer" if arrow == pa.int32() else PRIMITIVES[str(arrow)]


def joined(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*(p if isinstance(p, str) else pc.cast(p, pa.string()) for p in parts), "")


def delta_adds(layout: Layout, start: int, end: int) -> pa.Array:
    count = end - start
    n = pa.array(range(start, end), pa.int64())
    part = pc.cast(pc.divide(n, layout.files_per_part), pa.string())
    low = pc.multiply(n, layout.id_step)
    high = pc.add(low, layout.rows_per_file - 1)
    counted = f'{{"numRecords":{layout.rows_per_file},"nullCount":{{"id":0,"v":0}},"minValues":{{"v":0,"id":'
    columns = {
        "path": joined("part=", part, "/part-", pc.utf8_lpad(pc.cast(n, pa.string()), 36, "0"), ".parquet"),
        "partitionValues": pa.MapArray.from_arrays(pa.array(range(count + 1)), pa.repeat("part", count), part),
        "size": pa.repeat(layout.file_size, count),
        "modificationTime": pc.add(n, START_MS),
        "dataChange": pa.repeat(False, count),
        "stats": joined(counted, low, '},"maxValues":{"v":0,"id":', high, "}}"),
    }
    return pa.StructArray.from_arrays(list(columns.values()), list(columns))


def write_delta(root: Path, layout: Layout) -> None:
    """A checkpoint of the newest version, behind commits that hold no actions."""
    log = root / "_delta_log"
    log.mkdir()
    for version in range(layout.versions):
        path = log / f"{version:020}.json"
        if version % LINKS_PER_FILE == 0:
            original = path
            path.write_text(json.dumps({"commitInfo": {"timestamp": START_MS, "operation": "WRITE"}}) + "\n")
        else:
            os.link(original, path)

    columns = [*layout.schema, pa.field("part", pa.int32())]
    fields = [{"name": c.name, "type": delta_type(c.type), "nullable": True, "metadata": {}} for c in columns]
    metadata = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet"},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": ["part"],
        "configuration": [],
    }
    texts = pa.map_(pa.string(), pa.string())
    metadata_type = pa.struct({**{f.name: f.type for f in pa.scalar(metadata).type}, "configuration": texts})
    protocol_type = pa.struct({"minReaderVersion": pa.int32(), "minWriterVersion": pa.int32()})
    schema = pa.schema({"add": delta_adds(layout, 0, 1).type, "metaData": metadata_type, "protocol": protocol_type})
    head = [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}, {"metaData": metadata}]

    newest = layout.versions - 1
    with pq.ParquetWriter(log / f"{newest:020}.checkpoint.parquet", schema, store_schema=False) as writer:
        for start in range(0, layout.files, FILES_PER_ROW_GROUP):
            adds = delta_adds(layout, start, min(layout.files, start + FILES_PER_ROW_GROUP))
            group = pa.table(
                [adds, pa.nulls(len(adds), metadata_type), pa.nulls(len(adds), protocol_type)], schema=schema
            )
            writer.write_table(pa.concat_tables([pa.Table.from_pylist(head if start == 0 else [], schema), group]))
    (log / "_last_checkpoint").write_text(json.dumps({"version": newest, "size": layout.files + len(head)}))


def record(name: str, *fields: tuple[int, str, Any]) -> dict[str, Any]:
    members = [{"field-id": number, "name": member, "type": kind} for number, member, kind in fields]
    return {"type": "record", "name": name, "fields": members}


def bounds_map(key: int) -> list[Any]:
    entry = record(f"k{key}_v{key + 1}", (key, "key", "int"), (key + 1, "value", "bytes"))
    return ["null", {"type": "array", "logicalType": "map", "items": entry}]


DATA_FILE = record(
    "r2",
    (134, "content", "int"),
    (100, "file_path", "string"),
    (101, "file_format", "string"),
    (102, "partition", record("r102", (1000, "part", ["null", "int"]))),
    (103, "record_count", "long"),
    (104, "file_size_in_bytes", "long"),
    (125, "lower_bounds", bounds_map(126)),
    (128, "upper_bounds", bounds_map(129)),
)
ENTRY = record(
    "manifest_entry",
    (0, "status", "int"),
    (1, "snapshot_id", ["null", "long"]),
    (3, "sequence_number", ["null", "long"]),
    (4, "file_sequence_number", ["null", "long"]),
    (2, "data_file", DATA_FILE),
)
SUMMARY = record(
    "r508",
    (509, "contains_null", "boolean"),
    (510, "lower_bound", ["null", "bytes"]),
    (511, "upper_bound", ["null", "bytes"]),
)
MANIFEST_FILE = record(
    "manifest_file",
    (500, "manifest_path", "string"),
    (501, "manifest_length", "long"),
    (502, "partition_spec_id", "int"),
    (517, "content", "int"),
    (515, "sequence_number", "long"),
    (516, "min_sequence_number", "long"),
    (503, "added_snapshot_id", "long"),
    (504, "added_files_count", "int"),
    (505, "existing_files_count", "int"),
    (506, "deleted_files_count", "int"),
    (512, "added_rows_count", "long"),
    (513, "existing_rows_count", "long"),
    (514, "deleted_rows_count", "long"),
    (507, "partitions", ["null", {"type": "array", "element-id": 508, "items": SUMMARY}]),
)


def encoded(schema: Any, value: Any) -> bytes:
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, schema, value)
    return buffer.getvalue()


def entry_template(location: str, layout: Layout, part: int) -> bytes:
    """An entry in which `%` puts the file's number and its bounds, each of a fixed width."""
    file = {
        "content": 0,
        "file_path": f"{location}/data/part={part}/part-{'N' * 36}.parquet",
        "file_format": "PARQUET",
        "partition": {"part": part},
        "record_count": layout.rows_per_file,
        "file_size_in_bytes": layout.file_size,
        "lower_bounds": [{"key": 1, "value": b"<bounds>"}],
        "upper_bounds": [{"key": 1, "value": b"<bounds>"}],
    }
    entry = encoded(ENTRY, {"status": 1, "data_file": file})
    return entry.replace(b"%", b"%%").replace(b"N" * 36, b"%036d").replace(b"<bounds>", b"%b")


def write_manifest(path: Path, header: dict[str, str], location: str, layout: Layout, files: range) -> None:
    sync = os.urandom(16)
    parts = range(files[0] // layout.files_per_part, files[-1] // layout.files_per_part + 1)
    templates = {part: entry_template(location, layout, part) for part in parts}

    def entry(n: int) -> bytes:
        low = n * layout.id_step
        high = low + layout.rows_per_file - 1
        return templates[n // layout.files_per_part] % (n, low.to_bytes(8, "little"), high.to_bytes(8, "little"))

    with path.open("wb") as out:
        fastavro.writer(out, ENTRY, [], codec="deflate", metadata=dict(header), sync_marker=sync)
        for at in range(0, len(files), FILES_PER_BLOCK):
            block = files[at : at + FILES_PER_BLOCK]
            deflated = zlib.compress(b"".join(map(entry, block)), 1, wbits=-15)
            out.write(encoded("long", len(block)) + encoded("bytes", deflated) + sync)


def iceberg_schema(layout: Layout) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The schema, and the mapping from the names in the files. `part` comes last, and then a list's element."""
    columns = [*layout.schema, pa.field("part", pa.int32())]
    element_id = len(columns) + 1
    fields = []
    mapping = []
    for number, column in enumerate(columns, 1):
        names: dict[str, Any] = {"field-id": number, "names": [column.name]}
        kind: Any = PRIMITIVES.get(str(column.type))
        if kind is None:
            element = PRIMITIVES[str(column.type.value_type)]
            kind = {"type": "list", "element-id": element_id, "element": element, "element-required": False}
            names["fields"] = [{"field-id": element_id, "names": ["element"]}]
        fields.append({"id": number, "name": column.name, "required": False, "type": kind})
        mapping.append(names)
    return {"type": "struct", "schema-id": 0, "fields": fields}, mapping


def write_manifest_list(root: Path, location: str, layout: Layout, header: dict[str, str], name: str) -> None:
    manifests = []
    for start in range(0, layout.files, FILES_PER_MANIFEST):
        files = range(start, min(layout.files, start + FILES_PER_MANIFEST))
        manifest = f"metadata/{uuid.uuid4()}-m0.avro"
        write_manifest(root / manifest, header, location, layout, files)
        low, high = ((n // layout.files_per_part).to_bytes(4, "little") for n in (files[0], files[-1]))
        counts = {
            "manifest_path": f"{location}/{manifest}",
            "manifest_length": (root / manifest).stat().st_size,
            "sequence_number": 1,
            "min_sequence_number": 1,
            "added_snapshot_id": FIRST_SNAPSHOT_ID,
            "added_files_count": len(files),
            "added_rows_count": len(files) * layout.rows_per_file,
            "partitions": [{"contains_null": False, "lower_bound": low, "upper_bound": high}],
        }
        manifests.append({member["name"]: 0 for member in MANIFEST_FILE["fields"]} | counts)
    with (root / name).open("wb") as out:
        fastavro.writer(out, MANIFEST_FILE, manifests, codec="deflate", metadata={"format-version": "2"})


def write_iceberg(root: Path, location: str, layout: Layout) -> None:
    """Snapshots that all have the same files, with the summary that a streaming job's commit has."""
    (root / "metadata").mkdir()
    schema, mapping = iceberg_schema(layout)
    spec = [{"name": "part", "transform": "identity", "source-id": len(schema["fields"]), "field-id": 1000}]
    header = {
        "schema": json.dumps(schema),
        "partition-spec": json.dumps(spec),
        "partition-spec-id": "0",
        "format-version": "2",
        "content": "data",
    }
    manifest_list = f"metadata/snap-{FIRST_SNAPSHOT_ID}-1-{uuid.uuid4()}.avro"
    write_manifest_list(root, location, layout, header, manifest_list)

    totals = {
        "operation": "append",
        "total-records": str(layout.files * layout.rows_per_file),
        "total-files-size": str(layout.files * layout.file_size),
        "total-data-files": str(layout.files),
        "total-delete-files": "0",
        "total-position-deletes": "0",
        "total-equality-deletes": "0",
        "flink.job-id": uuid.uuid4().hex,
    }
    log = [{"snapshot-id": FIRST_SNAPSHOT_ID + n, "timestamp-ms": START_MS + n * 1000} for n in range(layout.versions)]
    snapshots = [
        {
            **entry,
            **({"parent-snapshot-id": entry["snapshot-id"] - 1} if n > 0 else {}),
            "sequence-number": n + 1,
            "summary": totals,
            "manifest-list": f"{location}/{manifest_list}",
            "schema-id": 0,
        }
        for n, entry in enumerate(log)
    ]
    metadata = {
        "format-version": 2,
        "table-uuid": str(uuid.uuid4()),
        "location": location,
        "last-sequence-number": layout.versions,
        "last-updated-ms": log[-1]["timestamp-ms"],
        "last-column-id": len(schema["fields"]) + 1,
        "current-schema-id": 0,
        "schemas": [schema],
        "default-spec-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": spec}],
        "last-partition-id": 1000,
        "default-sort-order-id": 0,
        "sort-orders": [{"order-id": 0, "fields": []}],
        "properties": {"schema.name-mapping.default": json.dumps(mapping)},
        "current-snapshot-id": log[-1]["snapshot-id"],
        "refs": {"main": {"snapshot-id": log[-1]["snapshot-id"], "type": "branch"}},
        "snapshots": snapshots,
        "snapshot-log": log,
        "metadata-log": [],
    }
    (root / "metadata/v1.metadata.json").write_text(json.dumps(metadata, separators=(",", ":")))
    (root / "metadata/version-hint.text").write_text("1")
