"""The cells of a list, as a text editor or a spreadsheet saved it. Every cell is text."""

import csv
import io
from pathlib import Path

from wsiseg.errors import UsageError, one_line

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
LIST_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
MAX_LIST_BYTES = 50_000_000
MAX_SHEET_CELLS = 10_000_000
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# The rows that hold anything, each with its line number.
Lines = list[tuple[int, list[str]]]


def readings(path: Path) -> dict[str, Lines]:
    """A workbook's sheets by name, or a text file under each separator, with the tab first."""
    if path.stat().st_size > MAX_LIST_BYTES:
        raise UsageError(f"{path}: a slide list has at most {MAX_LIST_BYTES:,} bytes")
    return _sheets(path) if is_workbook(path) else _separated(path)


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in WORKBOOK_SUFFIXES


def _separated(path: Path) -> dict[str, Lines]:
    from charset_normalizer import from_path

    # No threshold, since a list of paths does not read like prose.
    readings = from_path(path, cp_isolation=ENCODINGS, threshold=100)
    # Other text is hardly ever valid UTF-8, though it may look as likely.
    text = next((it for it in readings if it.encoding == "utf_8"), readings.best())
    if text is None:
        raise UsageError(f"{path} is not text; save it as 'CSV UTF-8'")
    try:
        return {separator: _lines(str(text), separator) for separator in "\t;,|"}
    except csv.Error as error:
        raise UsageError(f"{path} cannot be read ({error}); save it as 'CSV UTF-8'") from error


def _lines(text: str, separator: str) -> Lines:
    reader = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
    lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [(number, cells) for number, cells in lines if any(cells)]


def _sheets(path: Path) -> dict[str, Lines]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    sheets = {}
    try:
        with CalamineWorkbook.from_path(path) as book:
            for each in book.sheets_metadata:
                if each.visible != SheetVisibleEnum.Visible:
                    continue
                sheet = book.get_sheet_by_name(each.name, load_merged_cells=True)
                if (sheet.total_height + 1) * (sheet.total_width + 1) > MAX_SHEET_CELLS:
                    raise UsageError(f"{path}: a sheet has at most {MAX_SHEET_CELLS:,} cells")
                rows = [[*map(_text, row)] for row in sheet.to_python(skip_empty_area=False)]
                # A case is often one cell that is merged down over its slides.
                for (top, left), (bottom, _) in sheet.merged_cell_ranges:
                    for row in rows[top + 1 : bottom + 1]:
                        row[left : left + 1] = rows[top][left : left + 1]
                sheets[each.name] = [(n, row) for n, row in enumerate(rows, 1) if any(row)]
    except CalamineError as error:
        raise UsageError(f"{path} is no workbook that can be read ({one_line(error)})") from error
    return sheets


def _text(value: object) -> str:
    """A spreadsheet keeps whole numbers as 7.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
