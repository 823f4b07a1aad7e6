"""A workbook's visible sheets, with each cell as the text that a person would read in it."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from ciri_core import UsageError

from .items import LARGEST_TABLE, MOST_ITEMS

Sheet = list[tuple[int, Sequence[str]]]


def sheets(data: bytes) -> dict[str, Sheet]:
    try:
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist() if data.startswith(b"PK") else []
        if sum(part.file_size for part in parts) > 5 * LARGEST_TABLE:
            raise UsageError(f"it is over {5 * LARGEST_TABLE // 10**6} MB when unpacked. Split it.")
        is_xlsx = any(part.filename == "xl/workbook.xml" for part in parts)
        with warnings.catch_warnings(action="ignore"):  # They are about styles.
            return {name: _numbered(rows) for name, rows in (_xlsx(data) if is_xlsx else _other(data))}
    except UsageError:
        raise
    except Exception as error:  # The readers raise whatever their parsers do.
        raise UsageError(f"it cannot be read as a workbook. It may be locked or damaged ({error}).") from None


def _numbered(rows: Iterable[Sequence[str]]) -> Sheet:
    return list(islice((row for row in enumerate(rows, 1) if any(row[1])), 2 * MOST_ITEMS))


def _xlsx(data: bytes) -> Iterator[tuple[str, Iterable[Sequence[str]]]]:
    """Only openpyxl gives formats, and shows a formula that has no saved value."""
    from openpyxl import load_workbook  # type: ignore[import-untyped]

    def text(cell: Any, written: Any) -> str:
        if cell.value is None and written.data_type == "f" and cell.data_type == "n":
            raise UsageError(f"the formula in {written.coordinate} has no value. Open the file and save it again.")
        return _text(cell.value, cell.number_format or "")

    books = (load_workbook(io.BytesIO(data), read_only=True, data_only=only).worksheets for only in (True, False))
    for values, formulas in zip(*books, strict=True):
        if values.sheet_state == "visible":
            values.reset_dimensions(), formulas.reset_dimensions()  # Some programs state them wrongly.
            yield values.title, (list(map(text, *pair)) for pair in zip(values.rows, formulas.rows, strict=True))


def _other(data: bytes) -> Iterator[tuple[str, Iterable[Sequence[str]]]]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for sheet in book.sheets_metadata:
        if sheet.visible == SheetVisibleEnum.Visible:
            rows = book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
            yield sheet.name, (list(map(_text, row)) for row in rows)


def _text(value: Any, number_format: str = "") -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if number_format.endswith("%"):
            return f"{value * 100:.12g}%"
        digits = str(int(value)) if value == int(value) else f"{value:.15g}"
        return digits.zfill(len(number_format)) if re.fullmatch("0+", number_format) else digits
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value).strip()
