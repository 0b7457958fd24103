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
MARKUP = (".tex", ".md")


def write_table(
    results: Results, target: Path, table: str | None, metric: str | None, math: bool
) -> Path:
    """See `Results.export`."""
    suffix = checks.choice("file type", target.suffix.lower(), [*WRITERS, *MARKUP])
    if suffix in MARKUP:
        if table is not None:
            raise ValueError(
                f"A {suffix} file holds the means of one metric, so it takes no table. Name the "
                f"metric, as in metric='regret', or export {table!r} as .csv."
            )
        means = results.table("regret" if metric is None else metric)
        text = (means.to_latex if suffix == ".tex" else means.to_markdown)(math=math)
        with replacing(target) as file:
            file.write(text.encode())
        return target
    if metric is not None or math:
        raise ValueError(f"metric and math are for .tex and .md. A {suffix} file has all columns.")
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
