"""`wsiseg report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wsiseg.cli.rows import print_rows
from wsiseg.cli.segment import GroupBy, PossibleConfidence, RoleOptions, SureConfidence, roles_of
from wsiseg.notices import NOTICE
from wsiseg.progress import showing_log


def report(
    folder: Annotated[Path, Argument(help="An output folder, or one slide's folder in it.")],
    regions: Annotated[
        Path | None,
        Option(
            help="GeoJSON or XML with a tumour bed or exclusions, or a folder of such files. "
            "It stays with the result."
        ),
    ] = None,
    clear_regions: Annotated[
        bool, Option("--clear-regions", help="Set aside the regions given before.")
    ] = False,
    role: RoleOptions = None,
    group_by: GroupBy = None,
    forget: Annotated[
        list[str] | None, Option(help="Take this slide out of the tables. Its folder stays.")
    ] = None,
    trust_model: Annotated[
        bool | None, Option(help="Count unfamiliar tissue in the figures.")
    ] = None,
    merge_distance_um: Annotated[
        float | None, Option(help="Join tumour across gaps below this.")
    ] = None,
    min_lesion_area_um2: Annotated[
        float | None, Option(help="Less tumour than this is a speck.")
    ] = None,
    outline_gap_um: Annotated[
        float | None, Option(help="The whole tumour's boundary bridges gaps and bays below this.")
    ] = None,
    min_dissection_cellularity: Annotated[
        float | None, Option(help="The share of tumour cells, 0 to 1, that a dissection needs.")
    ] = None,
    min_dissection_mm2: Annotated[
        float | None, Option(help="The area that a dissection needs.")
    ] = None,
    sure_confidence: SureConfidence = None,
    possible_confidence: PossibleConfidence = None,
) -> None:
    """Rebuild figures, tables and pages from the stored layers."""
    from wsiseg.batch import remeasure

    with showing_log(NOTICE):
        rows = remeasure.report(
            folder,
            regions,
            clear_regions=clear_regions,
            roles=roles_of(role),
            forget=forget or (),
            trust_model=trust_model,
            merge_distance_um=merge_distance_um,
            min_lesion_area_um2=min_lesion_area_um2,
            group_by=group_by or (),
            outline_gap_um=outline_gap_um,
            min_dissection_cellularity=min_dissection_cellularity,
            min_dissection_mm2=min_dissection_mm2,
            sure_confidence=sure_confidence,
            possible_confidence=possible_confidence,
        )
    print_rows(rows)
