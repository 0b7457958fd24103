"""CSV files, as fastrl writes them and as people save them."""

import csv
import io
import math
import re
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastrl.mdp.files.headings import REQUIRED, column_names
from fastrl.mdp.files.raw_table import RawTable

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 100  # lines
_CELL_LENGTH = 30_000  # Excel cuts a cell at 32,767 characters.
_WORD = re.compile(r"[^\W\d_]([\w ]*\w)?")
_VALUE = re.compile(r"true|false|(jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec)\D*\d+", re.I)


def as_text(name: str) -> str:
    """A name, after an apostrophe if a spreadsheet might take it for a formula or a value."""
    return name if _WORD.fullmatch(name) and not _VALUE.fullmatch(name) else f"'{name}"


def write(table: pa.Table, settings: str, file: BinaryIO) -> None:
    """Write `settings` into the last cells of a last column.

    So the file stays a table, and one that is cut short anywhere lacks some of its settings.
    """
    size = max(_CELL_LENGTH, math.ceil(len(settings) / len(table)))
    parts = [settings[at : at + size] for at in range(0, len(settings), size)]
    cells = [f"part {i} of {len(parts)}: {part}" for i, part in enumerate(parts, 1)]
    column = pa.chunked_array([pa.nulls(len(table) - len(cells), pa.string()), pa.array(cells)])
    if not all(pa.types.is_primitive(kind) for kind in table.schema.types):
        file.write("\ufeff".encode())  # Without it, Excel misreads names that are not ASCII.
    pyarrow.csv.write_csv(table.append_column("fastrl", column), file)


def read(path: Path) -> tuple[RawTable, str | None]:
    """The rows below the header that are not empty, all as text, and the settings if any."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        row = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"Row {row} is not UTF-8 text. Save the file as CSV UTF-8.") from None
    row, end, delimiter, header = _find_header(text)
    body = text[end:]
    del text
    columns = _split_lines(body, delimiter, len(header))
    if columns is None:
        columns = _split_records(body, delimiter, header, row + 1)
    raw = RawTable.of(pa.table(columns, header), row + 1, decimal_point=delimiter != ";")
    settings = _settings(raw.columns.pop("fastrl", None))
    last_line = body[body.rfind("\n") + 1 :]
    if settings and last_line.strip() and last_line.count(delimiter) < len(header) - 1:
        raise ValueError("Its last row is cut short. Complete it, or restore the file.")
    raw.require(REQUIRED)
    _drop_empty_rows(raw)
    for name in () if settings else REQUIRED[:3]:  # The settings of a saved file may be deleted.
        if pc.any(pc.starts_with(raw.columns[name], "'")).as_py():
            texts, codes = raw.distinct(name)
            bare = [text[1:] if text == as_text(text[1:]) else text for text in texts]
            raw.columns[name] = pa.chunked_array([pa.array(bare).take(codes)])
    return raw, settings


def _find_header(text: str) -> tuple[int, int, str, list[str]]:
    """The row that names the most columns: its number, its end, its delimiter and its cells."""
    best, most = None, 1
    lines = islice(re.finditer(r"([^\r\n]*)(\r\n?|\n|$)", text), _HEADER_WITHIN)
    for row, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[1][:_CELL_LENGTH]], delimiter=delimiter), [])
            named = len(set(column_names(cells)).intersection(REQUIRED))
            if named > most:
                best, most = (row, line.end(), delimiter, cells), named
        if most == len(REQUIRED):
            break
    if best is None:
        raise ValueError(
            f"None of its first {_HEADER_WITHIN} rows is a header with the columns "
            f"{', '.join(REQUIRED)}, separated by commas, semicolons or tabs."
        )
    return best


def _split_lines(body: str, delimiter: str, width: int) -> list[pa.ChunkedArray] | None:
    """The columns, quickly, if each line is a whole row of `width` cells."""
    names, data = [str(i) for i in range(width)], body.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    lines = np.count_nonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n")) + 1
    return table.columns if len(table) == lines else None


def _split_records(body: str, delimiter: str, header: list[str], first_row: int) -> list[pa.Array]:
    """The columns, where rows may be short, have extra empty cells or span lines."""
    width = len(header)
    records: list[list[str]] = []
    try:
        for cells in csv.reader(io.StringIO(body, newline=""), delimiter=delimiter, strict=True):
            if "".join(cells[width:]).strip():
                raise ValueError(
                    f"Row {first_row + len(records)} has {len(cells)} cells, but the header has "
                    f"{width}. Put quotes around a cell that holds {delimiter!r}."
                )
            records.append(cells[:width] + [""] * (width - len(cells)))
    except csv.Error as error:
        row = first_row + len(records)
        raise ValueError(
            f"Row {row} has a stray quotation mark or too long a cell: {error}."
        ) from None
    return [pa.array([cells[i] for cells in records], pa.string()) for i in range(width)]


def _drop_empty_rows(raw: RawTable) -> None:
    def filled(name: str) -> pa.ChunkedArray:
        return pc.not_equal(pc.utf8_trim_whitespace(raw.columns[name]), "")

    if not pc.all(filled("probability")).as_py():
        keep = reduce(pc.or_, map(filled, REQUIRED))
        raw.columns = {name: column.filter(keep) for name, column in raw.columns.items()}
        raw.rows = np.asarray(raw.rows)[keep.to_numpy()]


def _settings(column: pa.ChunkedArray | None) -> str | None:
    """Join the parts of the settings, which may have been sorted with their rows."""
    if column is None:
        return None
    cells = column.filter(pc.not_equal(column, "")).to_pylist()
    found = [re.fullmatch(r"\s*part (\d+) of (\d+): (.*)", cell) for cell in cells]
    parts = {int(part[1]): part for part in found if part}
    if not parts or any(int(part[2]) != len(parts) for part in parts.values()):
        raise ValueError(
            "The settings in its column fastrl are not all there, so the file may be cut short. "
            "Restore it, or delete the column and give gamma and start."
        )
    return "".join(parts[i][3] for i in sorted(parts))
