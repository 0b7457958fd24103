"""A table as a person or a program wrote it, read column by column with errors that name rows."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any, NoReturn
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastrl.mdp.files import numerals
from fastrl.mdp.files.headings import REQUIRED, column_names
from fastrl.mdp.names import checked as checked_names
from fastrl.mdp.names import texts as name_texts

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "1,0"], True)
_FLAGS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "0,0", ""], False)


@dataclass
class RawTable:
    """Named columns, which may hold numbers as text."""

    columns: dict[str, pa.ChunkedArray]
    rows: Sequence[int] | np.ndarray  # The number by which a message calls each row.
    decimal_point: bool  # Whether 1.000 is 1 in this file, unless it has decimal commas.

    @classmethod
    def of(cls, table: pa.Table, first_row: int = 1, decimal_point: bool = True) -> "RawTable":
        columns = {}
        headings, names = table.column_names, column_names(table.column_names)
        for heading, name, column in zip(headings, names, table.columns, strict=True):
            if name in columns and name in (*REQUIRED, "done"):
                first = headings[names.index(name)]
                raise ValueError(f"There are two columns for {name}: {first!r} and {heading!r}.")
            if pa.types.is_dictionary(column.type):
                column = column.cast(column.type.value_type)
            columns[name] = column.cast(pa.string()) if column.type in _TEXT else column
        return cls(columns, range(first_row, first_row + len(table)), decimal_point)

    def require(self, names: Sequence[str]) -> None:
        if missing := [name for name in names if name not in self.columns]:
            costs = "reward" in missing and self.columns.keys() & {"cost", "costs"}
            raise ValueError(
                f"There is no column {' or '.join(missing)}. The table needs {', '.join(names)}, "
                "and may have done." + " A reward is minus a cost." * bool(costs)
            )
        if not len(self.rows):
            raise ValueError("The table has no rows.")

    def fail(self, at: Any, message: str) -> NoReturn:
        raise ValueError(f"Row {self.rows[at]}: {message}")

    def numbers(self, *names: str) -> list[np.ndarray]:
        """These columns as floats. Those that are text share one decimal mark."""
        if self.decimal_point:
            with suppress(pa.ArrowException):
                return [self._cast(name, pa.float64()) for name in names]
        encoded = [self.distinct(name) for name in names]
        mark = numerals.decimal_mark(text for texts, _ in encoded for text in texts)
        columns = []
        for name, (texts, codes) in zip(names, encoded, strict=True):
            values = np.empty(len(texts))
            for code, text in enumerate(texts):
                try:
                    values[code] = numerals.parse(text, mark)
                except ValueError as error:
                    self.fail(np.argmax(codes == code), f"{name} {error}")
            columns.append(values[codes])
        return columns

    def flags(self, name: str) -> np.ndarray:
        """A column of true and false. An empty cell, or no such column, is false."""
        if name not in self.columns:
            return np.zeros(len(self.rows), dtype=bool)
        if self.columns[name].type == pa.bool_():
            return self.columns[name].fill_null(False).to_numpy()
        return self._converted(name, lambda text: _FLAGS.get(text.strip().lower()), "true or false")

    def refuse_misnamed_done(self, names: Iterable[str]) -> None:
        """Without a column `done`, refuse any of these columns that holds true and false."""
        for name in names if "done" not in self.columns else ():
            try:
                suspect = self.flags(name).any()
            except ValueError:
                continue
            if suspect:
                raise ValueError(
                    f"Column {name} holds true and false. If it marks outcomes that end an "
                    "episode, name it done. If not, remove it."
                )

    def whole_numbers(self, name: str) -> np.ndarray:
        """A column of whole numbers from 0."""
        with suppress(pa.ArrowException):
            if (column := self._cast(name, pa.int64())).min() >= 0:
                return column
        return self._converted(name, numerals.whole, "a whole number from 0")

    def indices(
        self, *names: str, known: Sequence[Any] | None = None, numbered: bool = False
    ) -> tuple[list[np.ndarray], list[Any] | None, int]:
        """These columns as indices, the names behind them if any, and the size that holds them.

        Names are numbered in order of first appearance, after those already `known`. With
        `numbered`, the columns must hold whole numbers from 0.
        """
        known = checked_names(f"{names[0]}_names", known)
        if known is None:
            with nullcontext() if numbered else suppress(ValueError):
                columns = [self.whole_numbers(name) for name in names]
                return columns, None, max(int(column.max()) for column in columns) + 1
        index = {text: i for i, text in enumerate(name_texts(known or ()))}
        spellings, columns = {_canonical(text): text for text in index}, []
        for name in names:
            texts, codes = self.distinct(name)
            texts = [text if text in index else normalize("NFC", text.strip()) for text in texts]
            for code, text in enumerate(texts):
                if text in index:
                    continue
                if not text:
                    self.fail(np.argmax(codes == code), f"{name} {numerals.EMPTY}")
                if (other := spellings.setdefault(_canonical(text), text)) != text:
                    self.fail(
                        np.argmax(codes == code),
                        f"{name} {text!r} is also written {other!r}. Use one spelling or, if they "
                        f"differ, list both in {names[0]}_names.",
                    )
            columns.append(np.array([index.setdefault(text, len(index)) for text in texts])[codes])
        return columns, [*(known or ()), *list(index)[len(known or ()) :]], len(index)

    def distinct(self, name: str) -> tuple[list[str], np.ndarray]:
        """A column's distinct cells as text, in order, and which of them each row holds."""
        try:
            encoded = self.columns[name].combine_chunks().dictionary_encode("encode")
            texts = encoded.dictionary.cast(pa.string()).fill_null("").to_pylist()
        except pa.ArrowException:
            raise ValueError(f"Column {name} cannot hold {self.columns[name].type}.") from None
        return texts, encoded.indices.to_numpy()

    def _converted(self, name: str, convert: Callable[[str], Any], expected: str) -> np.ndarray:
        """`convert` of each cell. It returns None for a cell that is not as `expected`."""
        texts, codes = self.distinct(name)
        values = [convert(text) for text in texts]
        if None in values:
            code = values.index(None)
            self.fail(np.argmax(codes == code), f"{name} is {texts[code]!r}, not {expected}.")
        return np.array(values)[codes]

    def _cast(self, name: str, kind: pa.DataType) -> np.ndarray:
        column = self.columns[name]
        if column.null_count:
            self.fail(pc.index(column.is_null(), True).as_py(), f"{name} {numerals.EMPTY}")
        return column.cast(kind).to_numpy()


def _canonical(name: str) -> str | float:
    """What the spellings of one name share: `Go on`, `go_on` and `GO  ON`, or `-1` and `-1.0`."""
    with suppress(ValueError):
        if np.isfinite(number := numerals.parse(name, numerals.decimal_mark([name]))):
            return number
    return re.sub(r"[\s_\u200b\ufeff]+", " ", normalize("NFKC", name).casefold()).strip()
