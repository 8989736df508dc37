"""How far to believe a finished model's lesions and its checker, from held-out patients."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from wsiseg.datasets.labelled import LabelledImage
from wsiseg.geometry import Array, cell_sums
from wsiseg.methods.inference import answer_for
from wsiseg.methods.network import most_probable
from wsiseg.models.card import FEATURE_CELL_PX, Card, DomainCheck, LesionCalibration
from wsiseg.models.confidence import LEVELS, certainty
from wsiseg.models.domain import evidence, foreignness
from wsiseg.models.familiarity import foreign_around
from wsiseg.models.runtime import Runtime
from wsiseg.results.summary import Measuring
from wsiseg.training.augment import restain
from wsiseg.training.meanings import Meanings
from wsiseg.training.pool import BRIGHTEST_TISSUE

# Each image is also judged as other laboratories might have stained it.
RESTAINED_COPIES = 2
FEWEST_LESIONS = 5
# A good model finds too few false lesions of full size to fit a curve to, so smaller ones count.
LEAST_SHARE_OF_A_LESION = 0.1
# The cut for slides lies midway between these percentiles of the own and the foreign patients.
OWN_PATIENTS_PERCENT, FOREIGN_PATIENTS_PERCENT = 95, 25
# The cut for areas passes so much of the own tissue, and always what is less foreign than this.
OWN_AREA_PERCENT, LEAST_AREA_CUT = 99, 0.8


def _views(images: Iterable[LabelledImage]) -> Iterator[tuple[LabelledImage, Array]]:
    rng = np.random.default_rng(0)
    for image in images:
        yield image, image.rgb
        for _ in range(RESTAINED_COPIES):
            yield image, restain(image.rgb, rng)


def lesion_calibration(
    runtime: Runtime, card: Card, images: Sequence[LabelledImage], meanings: Meanings
) -> LesionCalibration | None:
    """True and false lesions weigh the same, since their mix here says nothing of a lab's."""
    if not card.tumour_classes:
        return None
    lesions = [
        lesion
        for image, rgb in _views(images)
        for lesion in _lesions(answer_for(runtime, card, rgb)["probabilities"], image, meanings)
    ]
    true = sum(is_true for _, is_true in lesions)
    if min(true, len(lesions) - true) < FEWEST_LESIONS:
        return None
    certainties, truths = np.array(lesions).T
    line = LogisticRegression(class_weight="balanced").fit(certainties[:, None], truths)
    if line.coef_.item() <= 0:
        return None
    return LesionCalibration(
        slope=round(line.coef_.item(), 4),
        intercept=round(line.intercept_.item(), 4),
        true_lesions=true,
        false_lesions=len(lesions) - true,
    )


def _lesions(
    probabilities: Array, image: LabelledImage, meanings: Meanings
) -> Iterator[tuple[float, bool]]:
    """Each lesion's certainty and whether it is true, if the labels settle that."""
    usual, labels = Measuring(), list(meanings.tumour_classes)
    tumour = np.isin(most_probable(probabilities), labels)
    distance = cv2.distanceTransform((~tumour).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    near = distance <= usual.merge_distance_um / 2 / image.mpp
    count, ids = cv2.connectedComponents(near.view(np.uint8))
    levels = cv2.convertScaleAbs(probabilities[labels].sum(axis=0), alpha=LEVELS - 1)
    least_um2 = LEAST_SHARE_OF_A_LESION * usual.min_lesion_area_um2
    for number in range(1, count):
        own = tumour & (ids == number)
        if np.count_nonzero(own) * image.mpp**2 >= least_um2:
            is_true = bool(meanings.is_tumour[image.labels[own]].any())
            if is_true or meanings.is_no_tumour[image.labels[own]].all():
                yield certainty(np.bincount(levels[own], minlength=LEVELS), image.mpp), is_true


def with_cuts(
    check: DomainCheck,
    runtime: Runtime,
    card: Card,
    own: Sequence[LabelledImage],
    foreign: Sequence[LabelledImage],
) -> DomainCheck:
    (ours, areas), (theirs, _) = (_foreignness(runtime, card, each) for each in (own, foreign))
    edges = (
        np.percentile(ours, OWN_PATIENTS_PERCENT),
        np.percentile(theirs, FOREIGN_PATIENTS_PERCENT),
    )
    # Refusing a slide of the right organ is the worse mistake.
    slide_cut = max(edges[0], expit(logit(edges).mean()))
    area_cut = max(LEAST_AREA_CUT, np.percentile(areas, OWN_AREA_PERCENT))
    cuts = np.clip([slide_cut, area_cut], 0.001, 0.999).round(3).tolist()
    return check.model_copy(update={"slide_cut": cuts[0], "area_cut": cuts[1]})


def _foreignness(
    runtime: Runtime, card: Card, images: Sequence[LabelledImage]
) -> tuple[list[float], Array]:
    """Of each patient, and of each cell of tissue with its surroundings."""
    sums: dict[str, Array] = defaultdict(lambda: np.zeros((len(card.classes), 2)))
    areas = []
    for image, rgb in _views(images):
        answer, tissue = answer_for(runtime, card, rgb), _tissue(image.rgb)
        labels, chances = most_probable(answer["probabilities"]), answer["checks"][0]
        either = np.stack([1 - chances, chances])
        sums[image.patient] += evidence(either, labels, tissue, len(card.classes))
        filled = cell_sums(tissue, FEATURE_CELL_PX) / FEATURE_CELL_PX**2
        areas.append(foreign_around(chances, filled)[filled > 0.5])
    patients = (foreignness(each / (1 + RESTAINED_COPIES), card.mpp) for each in sums.values())
    return [each for each in patients if each is not None], np.concatenate(areas)


def _tissue(rgb: Array) -> Array:
    stained = (rgb.min(axis=2) < BRIGHTEST_TISSUE).view(np.uint8)
    return cv2.morphologyEx(stained, cv2.MORPH_CLOSE, np.ones((31, 31), np.uint8)) > 0
