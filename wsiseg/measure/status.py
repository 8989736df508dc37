"""Why a model's figures are not the whole answer for a slide."""

from wsiseg.results.summary import Figures

MOST_UNASSESSED_SHARE = 0.1
# A mucinous carcinoma may show little else. Held-out benign slides have under 2%.
LEAST_POOLS_SHARE, LEAST_POOLS_MM2 = 0.05, 0.5
SPOILT = "inked, folded or out of focus"


def why_partial(figures: Figures) -> list[str]:
    """The causes that another run would not mend. Without any, the list is empty."""
    if figures.domain_check == "failed":
        return []
    reasons = []
    share = (figures.unassessed_mm2 or 0) / (figures.tissue_mm2 or 1)
    if share > MOST_UNASSESSED_SHARE:
        reasons.append(_not_assessed(share, _causes(figures)))
    if figures.bed_unassessed_mm2 is not None:
        bed_mm2 = figures.bed_unassessed_mm2 + (figures.whole_tumour_mm2 or 0)
        if not bed_mm2:
            reasons.append("the tumour bed holds no tissue")
        elif (share := figures.bed_unassessed_mm2 / bed_mm2) > MOST_UNASSESSED_SHARE:
            reasons.append(f"{share:.1%} of the tumour bed was not assessed")
    if (count := figures.possible_lesion_count) and not figures.lesion_count:
        reasons.append(
            "1 possible lesion needs review"
            if count == 1
            else f"{count} possible lesions need review"
        )
    if pools_mm2 := pools_to_review_mm2(figures):
        names = " or ".join(figures.pool_compartments)
        reasons.append(f"{pools_mm2:.3g} mm² of {names} needs review")
    return reasons


def pools_to_review_mm2(figures: Figures) -> float:
    pools_mm2 = sum(figures.compartment_mm2[name] for name in figures.pool_compartments)
    least_mm2 = max(LEAST_POOLS_MM2, LEAST_POOLS_SHARE * (figures.tissue_mm2 or 0))
    return pools_mm2 if pools_mm2 >= least_mm2 and figures.lesion_count == 0 else 0


def why_spoilt(figures: Figures) -> list[str]:
    """The same for methods that need no model."""
    share = (figures.artefact_mm2 or 0) / (figures.tissue_mm2 or 1)
    return [_not_assessed(share, SPOILT)] if share > MOST_UNASSESSED_SHARE else []


def _not_assessed(share: float, causes: str) -> str:
    return f"{share:.1%} of the tissue was not assessed, being {causes}"


def _causes(figures: Figures) -> str:
    areas = {
        "unfamiliar to the model": figures.domain_check != "overridden" and figures.unfamiliar_mm2,
        SPOILT: figures.artefact_mm2,
        "excluded by the user": figures.excluded_mm2,
        "unreadable": figures.unreadable_mm2,
    }
    return " or ".join(cause for cause, area in areas.items() if area)
