"""Tables of objects as XML: an element for each object, with its measurements and neighbours."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.sax.saxutils import quoteattr

from wsiseg.results.result import Result
from wsiseg.results.summary import FORMAT_VERSION

if TYPE_CHECKING:
    import pandas

ROWS_AT_ONCE = 10_000
# A file name may hold characters that XML has no way to write.
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_xml(result: Result, layers: Sequence[str], path: Path) -> None:
    """Written a part of the table at a time, so that memory does not grow with it."""
    import pyarrow.parquet

    summary, frame = result.summary, result.frame
    about = _attributes(
        format_version=FORMAT_VERSION,
        name=summary.slide,
        status=summary.status,
        reason=summary.reason,
        width_px=frame.width_px,
        height_px=frame.height_px,
        **({"mpp_x": frame.mpp_x, "mpp_y": frame.mpp_y} if frame.has_scale else {}),
    )
    with path.open("w", encoding="utf-8") as file:
        file.write(f'<?xml version="1.0" encoding="UTF-8"?>\n<slide{about}>\n')
        for name in layers:
            file.write(f" <layer{_attributes(name=name)}>\n")
            with pyarrow.parquet.ParquetFile(result.table_file(name)) as table:
                for rows in table.iter_batches(ROWS_AT_ONCE):
                    file.writelines(_elements(rows.to_pandas()))
            file.write(" </layer>\n")
        file.write("</slide>\n")


def _attributes(**values: Any) -> str:
    texts = {name: NOT_IN_XML.sub("\ufffd", str(value)) for name, value in values.items()}
    return "".join(f" {name}={quoteattr(text)}" for name, text in texts.items())


def _elements(rows: pandas.DataFrame) -> Iterator[str]:
    shared = next((name for name in rows if name.startswith("shared_")), None)
    numbers = rows.select_dtypes("number")
    # Seven digits are what the table's 32-bit numbers hold.
    opening = "  <object" + "".join(
        f' {name}="%{".7g" if numbers[name].dtype.kind == "f" else "d"}"' for name in numbers
    )
    openings = (opening % row for row in numbers.itertuples(index=False, name=None))
    if shared is None:
        yield from (f"{text}/>\n" for text in openings)
        return
    for text, ids, lengths in zip(openings, rows["neighbours"], rows[shared], strict=True):
        neighbours = "".join(
            f'   <neighbour id="{other}" {shared}="{length:.7g}"/>\n'
            for other, length in zip(ids.tolist(), lengths.tolist(), strict=True)
        )
        yield f"{text}>\n{neighbours}  </object>\n"
