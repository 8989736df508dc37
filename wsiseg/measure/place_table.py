"""The table of where objects lie. It changes with the regions and settings, as theirs does not."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from wsiseg.geometry import Array
from wsiseg.measure.places import NOT_ASSESSED, Placed
from wsiseg.results.files import flush_to_disk
from wsiseg.results.summary import Summary
from wsiseg.slides.outlines import Outlines


@contextmanager
def place_writer(
    path: Path, summary: Summary, name: str, outlines: Outlines
) -> Iterator[Callable[[Placed], None]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    typed, sizes = summary.types_of(name), [each.shape.area for each in outlines.areas]
    fields = {"id": pa.uint32(), "excluded": pa.bool_(), "region": pa.int32()}
    for model, card in summary.cards.items():
        fields[f"{model}_class"] = pa.string()
        if card.tumour_classes:
            fields[f"{model}_lesion"] = pa.int32()
        if card.tumour_classes and typed and typed.tumour_classes:
            fields[f"{model}_tumour_cell"] = pa.bool_()

    def write(placed: Placed) -> None:
        regions = np.zeros(len(placed.ids), np.int32)
        # Where regions overlap, the smallest is named.
        for index in sorted(placed.regions, key=lambda index: -sizes[index]):
            regions[placed.regions[index]] = index + 1
        columns: dict[str, Array] = {"id": placed.ids, "excluded": placed.is_excluded}
        for model, own in placed.models.items():
            classes = pa.array([*summary.layers[model].classes, NOT_ASSESSED])
            columns[f"{model}_class"] = classes.take(own.labels)
            columns |= {f"{model}_lesion": own.lesions, f"{model}_tumour_cell": own.is_tumour_cell}
        writer.write_table(pa.table(columns | {"region": regions}, writer.schema))

    with pq.ParquetWriter(path, pa.schema(fields)) as writer:
        yield write
    flush_to_disk(path)
