"""Results as one file that other tools read."""

import codecs
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from fastrl import checks
from fastrl.atomic import replacing
from fastrl.results import Results

TABLES = ("runs", "curves", "summary")
WRITERS = {".parquet": parquet.ParquetWriter, ".csv": csv.CSVWriter, ".arrow": pa.ipc.new_file}


def write_table(results: Results, target: Path, table: str | None) -> Path:
    """See `Results.export`."""
    checks.choice("file type", target.suffix.lower(), WRITERS)
    default = stem if (stem := target.stem.lower()) in TABLES else "runs"
    name = checks.choice("table", default if table is None else table, TABLES)
    if name == "curves":
        write_batches(target, results.curves_schema, results.iter_curves(), results.runs)
    else:
        whole = results.runs if name == "runs" else results.summary()
        write_batches(target, whole.schema, whole.to_batches(), results.runs)
    return target


def write_batches(target: Path, schema: pa.Schema, batches: Iterable[Any], texts: pa.Table) -> None:
    """Write a table in the format that the file's name says. `texts` holds all of its labels."""
    suffix = target.suffix.lower()
    with replacing(target) as file:
        if suffix == ".csv" and not _is_ascii(texts):
            file.write(codecs.BOM_UTF8)  # Without it, Excel garbles such labels.
        with WRITERS[suffix](file, schema) as writer:
            for batch in batches:
                writer.write_batch(_without_formulas(batch) if suffix == ".csv" else batch)


def _is_ascii(table: pa.Table) -> bool:
    texts = [pc.unique(c).drop_null().to_pylist() for c in table.columns if c.type == pa.string()]
    return all(text.isascii() for held in (table.column_names, *texts) for text in held)


def _without_formulas(batch: pa.RecordBatch) -> pa.RecordBatch:
    def escaped(column: pa.Array) -> pa.Array:
        if column.type != pa.string():
            return column
        encoded = column.dictionary_encode()
        texts = pc.replace_substring_regex(encoded.dictionary, r"^(\s*[-=+@]|[\t\r])", r"'\1")
        return texts.take(encoded.indices)

    return pa.record_batch(list(map(escaped, batch.columns)), schema=batch.schema)
