"""The layers of a semantic model."""

from wsiseg.layers import Layer, class_colours, compartment_colours
from wsiseg.models.card import FEATURE_CELL_PX, MEMBER_STRIDE_PX, Card
from wsiseg.models.network import Network

BLACK = (0, 0, 0)
UNFAMILIAR_COLOURS = BLACK, (90, 90, 90)
OBJECT_COLOURS = BLACK, (86, 180, 233)
LUMEN_COLOURS = BLACK, (0, 200, 255)
DISPUTED_COLOUR = (213, 94, 0)


def disputing_members(card: Card) -> tuple[str, ...]:
    """The members, if there are several that can disagree about tumour."""
    members = card.architecture.members if card.architecture else ()
    return members if len(members) > 1 and card.tumour_classes else ()


def network_layers(model: Network) -> list[Layer]:
    name, card = model.name, model.card
    colours = class_colours(card.classes, card.tumour_classes)
    layers = [
        Layer(name, "labels", card.classes, colours),
        Layer(f"{name}.probability", "probabilities", card.classes, colours),
    ]
    if members := disputing_members(card):
        layers.append(_disagreement(f"{name}.disagreement", members))
    if card.has_boundaries:
        classes = "background", "object"
        layers.append(
            Layer(f"{name}.objects", "objects", classes, OBJECT_COLOURS, columns=(), role="detail")
        )
    if card.compartments:
        layers.append(
            Layer(
                f"{name}.compartments",
                classes=tuple(card.compartments),
                colours=compartment_colours(colours, card.answer_labels),
                step=MEMBER_STRIDE_PX,
                role="compartments",
            )
        )
    if card.marks_lumens:
        classes = "solid", "empty space in tumour"
        layers.append(Layer(f"{name}.lumens", "labels", classes, LUMEN_COLOURS, role="lumens"))
    if card.domain_check:
        layers.append(
            Layer(
                f"{name}.foreign",
                "probabilities",
                classes=("own organ", "other organ"),
                colours=UNFAMILIAR_COLOURS,
                step=FEATURE_CELL_PX,
                role="foreign",
            )
        )
    if card.domain_check or model.familiarity_file:
        layers.append(
            Layer(
                f"{name}.unfamiliar",
                classes=("familiar", "unfamiliar"),
                colours=UNFAMILIAR_COLOURS,
                step=FEATURE_CELL_PX,
                role="unfamiliar",
            )
        )
    return layers


def _disagreement(name: str, members: tuple[str, ...]) -> Layer:
    """Bit n of a label is set where member n says tumour and another does not."""
    if len(set(members)) < len(members):
        members = tuple(f"{member} {number}" for number, member in enumerate(members, 1))
    classes = ["members agree"]
    for label in range(1, 2 ** len(members) - 1):
        saying = [member for bit, member in enumerate(members) if label >> bit & 1]
        classes.append(f"tumour to {' and '.join(saying)} only")
    colours = [BLACK] + [DISPUTED_COLOUR] * (len(classes) - 1)
    return Layer(name, "labels", classes, colours, MEMBER_STRIDE_PX, role="disagreement")
