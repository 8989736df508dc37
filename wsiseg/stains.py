"""Optical density, what it says about glass and stain, and Macenko's stain normalisation."""

from dataclasses import dataclass

import cv2
import numpy as np

from wsiseg.errors import UsageError
from wsiseg.geometry import Array, Colour

# Assumed where an image shows no glass at all.
USUAL_GLASS: Colour = (242, 242, 242)
# Perpendicular to haematoxylin and DAB (Ruifrok and Johnston 2001), so only eosin points along it.
AWAY_FROM_IMMUNOSTAIN = np.array([-0.636, 0.710, -0.302], np.float32)
# For the median pixel. Immunostains lie below it, and H&E that is pale or very blue just above.
LEAST_EOSIN = 0.0
SAMPLE_PX = 200_000

# Glass, in grey levels: a tint is the difference between its channels.
WHITE_LEVEL, DARKEST_GLASS = 252, 160
NEUTRAL_TINT, STRONGEST_TINT, ALIKE_LEVELS = 20, 60, 5
# The share of a slide that neutral glass must cover to be believed, and that tinted glass must.
PLENTY, TINTED_SHARE = 0.005, 0.1
# The least side of a scanner's field on an overview.
FIELD_PX = 11

# Macenko et al. 2009: densities below beta are left out, and the stains are the directions at the
# alpha-th percentile from either end.
BETA = 0.15
ALPHA = 1
FEWEST_STAINED_PX = 200
# Directions closer than this are one stain, and unmixing them would only magnify noise.
LEAST_ANGLE_DEG = 10
# Normalising never strengthens a stain by more, so a stain that is absent stays absent.
GREATEST_GAIN = 3
Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Stains:
    """Each stain's unit direction in RGB optical density, and the 99th percentile of its amount."""

    glass: Colour
    haematoxylin: Vector
    eosin: Vector
    strongest: tuple[float, float]

    @property
    def mixing(self) -> Array:
        """(3, 2): from amounts of the two stains to optical density."""
        return np.array([self.haematoxylin, self.eosin]).T

    @property
    def unmixing(self) -> Array:
        return np.linalg.pinv(self.mixing)


REFERENCE = Stains(
    (240, 240, 240), (0.5626, 0.7201, 0.4062), (0.2159, 0.8012, 0.5581), (1.9705, 1.0308)
)


def optical_density(rgb: Array, glass: Colour) -> Array:
    """Natural-log density against the glass, as float32 of the same shape. Never negative."""
    return cv2.LUT(rgb, density_table(glass).astype(np.float32)[:, None])


def density_table(glass: Colour) -> Array:
    """(256, 3): the optical density of each level of each channel."""
    return np.asarray(np.log((np.array(glass) + 1) / np.arange(1, 257)[:, None]).clip(0))


def require_rgb(image: Array, mpp: float) -> Array:
    """An image that a user passed to a method's plain function, laid out for compiled loops."""
    image = np.ascontiguousarray(image)
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise UsageError(f"expected (y, x, 3) uint8 RGB, not {image.shape} {image.dtype}")
    if not 0 < mpp < 1000:
        raise UsageError(f"{mpp} is not a pixel size in µm")
    return image


def estimate_stains(rgb: Array, glass: Colour = USUAL_GLASS) -> Stains:
    """Macenko's estimate from (..., 3) uint8 pixels. A stain that they lack is the reference's."""
    pixels = rgb.reshape(-1, 1, 3)
    pixels = pixels[:: 1 + len(pixels) // SAMPLE_PX]
    density = optical_density(pixels, glass)[:, 0] if len(pixels) else np.zeros((0, 3))
    # A channel that is black says nothing of the colour, and neither does black ink.
    density = density[(density.mean(axis=1) > BETA) & (channel_extremes(pixels[:, 0])[0] > 3)]
    if len(density) < FEWEST_STAINED_PX:
        return Stains(glass, REFERENCE.haematoxylin, REFERENCE.eosin, REFERENCE.strongest)
    mixing = _stain_directions(density.astype(float))
    strongest = np.percentile(density @ np.linalg.pinv(mixing).T, 99, axis=0)
    strongest = np.maximum(strongest, np.divide(REFERENCE.strongest, GREATEST_GAIN))
    haematoxylin, eosin = (tuple(vector) for vector in mixing.T.round(6).tolist())
    return Stains(glass, haematoxylin, eosin, tuple(strongest.round(6).tolist()))


def _stain_directions(density: Array) -> Array:
    """(3, 2): the extreme directions within the plane that the densities lie nearest to."""
    _, axes = np.linalg.eigh(density.T @ density)
    along, across = axes[:, 2] * np.sign(axes[:, 2].sum()), axes[:, 1]
    angles = np.percentile(np.arctan2(density @ across, density @ along), [ALPHA, 100 - ALPHA])
    ends = (np.outer(np.cos(angles), along) + np.outer(np.sin(angles), across)).clip(0)
    ends /= np.linalg.norm(ends, axis=1, keepdims=True)
    # Haematoxylin is the denser in red.
    found: Array = ends[np.argsort(-ends[:, 0])].T
    usual = REFERENCE.mixing
    if _angle_deg(*found.T) >= LEAST_ANGLE_DEG and np.argmax(found[:, 0] @ usual) == 0:
        return found
    only = np.argmax(along @ usual)
    usual[:, only] = along
    return usual


def _angle_deg(one: Array, other: Array) -> float:
    return float(np.degrees(np.arccos(np.clip(one @ other, -1, 1))))


def separate_stains(rgb: Array, stains: Stains) -> Array:
    """(y, x, 2) float32: the amounts of haematoxylin and of eosin in a (y, x, 3) uint8 image."""
    return cv2.transform(optical_density(rgb, stains.glass), stains.unmixing)


def normalise_stains(rgb: Array, stains: Stains, target: Stains = REFERENCE) -> Array:
    """A (y, x, 3) uint8 image with `stains`, as it would look with the target's.

    Each pixel is mapped on its own, so tiles of a slide match wherever they were cut.
    """
    gains = np.divide(target.strongest, stains.strongest)
    restaining = target.mixing * gains @ stains.unmixing
    return from_density(optical_density(rgb, stains.glass), restaining, target.glass)


def from_density(density: Array, change: Array, glass: Colour) -> Array:
    """uint8 RGB from (y, x, 3) optical densities, which a (3, 3) matrix changes first."""
    # The last column multiplies the light that passes by the glass.
    to_log_light = np.column_stack([-change, np.log(np.add(glass, 1))])
    light = cv2.exp(cv2.transform(density, to_log_light))
    return cv2.convertScaleAbs(np.maximum(light, 1, out=light), beta=-1)


def flat_pixels(rgb: Array, most_gradient: int) -> tuple[Array, int]:
    """(n, 3): those of a sample that are like their neighbours, and the size of the sample."""
    unevenness = cv2.morphologyEx(rgb[..., 1], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    step = _sampling_step(rgb)
    is_flat = unevenness[::step, ::step] <= most_gradient
    return rgb[::step, ::step][is_flat], is_flat.size


def glass_colour(rgb: Array) -> Colour | None:
    """The brightest colour that is flat, nearly neutral and plentiful; else a tint over much."""
    flat, seen = flat_pixels(rgb, most_gradient=6)
    darkest, brightest = channel_extremes(flat)
    tint, is_white, plenty = brightest - darkest, darkest >= WHITE_LEVEL, PLENTY * seen
    is_light = ~is_white & (darkest >= DARKEST_GLASS)
    neutral = flat[is_light & (tint <= NEUTRAL_TINT)]
    if is_white.sum() > plenty and not _is_white_unscanned(rgb):
        return _clearest(flat[is_white])
    if len(neutral) > plenty and not is_white.sum() > plenty:
        return _clearest(neutral)
    if len(tinted := flat[is_light & (tint <= STRONGEST_TINT)]):
        # Tissue is never of one colour over so much of a slide.
        usual = np.median(tinted, axis=0)
        alike = tinted[np.abs(tinted - usual).max(axis=1) <= ALIKE_LEVELS]
        if len(alike) > TINTED_SHARE * (seen - is_white.sum()):
            return _clearest(alike)
    for candidates in (flat[is_light & (tint <= NEUTRAL_TINT / 2)], flat[is_white]):
        if len(candidates) > plenty:
            return _clearest(candidates)
    return None


def _clearest(pixels: Array) -> Colour:
    brightness = pixels.mean(axis=1)
    clearest = pixels[brightness >= np.percentile(brightness, 90) - 5]
    red, green, blue = np.median(clearest, axis=0).astype(int).tolist()
    return red, green, blue


def _is_white_unscanned(rgb: Array) -> bool:
    """A scanner leaves out whole fields, so their edges are straight. Those of tissue are not."""
    white = cv2.inRange(rgb, (WHITE_LEVEL,) * 3, (255,) * 3)
    # Lumens may be brighter than the glass.
    white = cv2.morphologyEx(white, cv2.MORPH_OPEN, np.ones((FIELD_PX, FIELD_PX), np.uint8))
    edges = straight = 0
    for plane in (white, cv2.transpose(white)):
        edge = (plane[1:] != plane[:-1]).view(np.uint8)
        runs = cv2.morphologyEx(edge, cv2.MORPH_OPEN, np.ones((1, FIELD_PX + 1), np.uint8))
        edges, straight = edges + cv2.countNonZero(edge), straight + cv2.countNonZero(runs)
    return 2 * straight >= edges


def is_dark_field(rgb: Array, has_glass: bool) -> bool:
    """Whether an image glows on black, as fluorescence does, rather than has black borders."""
    step = _sampling_step(rgb)
    sample = rgb[::step, ::step]
    darkest, brightest = channel_extremes(sample)
    if has_glass:  # Saturated fluorescence is white too, but there is little of it.
        return bool((brightest < 50).mean() > 0.5 and (darkest > 160).mean() < 0.05)
    return bool(np.median(darkest) < 12 or np.median(brightest) < 50)


def channel_extremes(image: Array) -> tuple[Array, Array]:
    """Each pixel's least and greatest channel, far faster than a reduction over a short axis."""
    red, green, blue = np.moveaxis(image, -1, 0)
    return np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)


def is_greyscale(rgb: Array) -> bool:
    """Whether an image shows something, and all of it without colour."""
    step = _sampling_step(rgb)
    darkest, brightest = channel_extremes(rgb[::step, ::step])
    if (brightest - darkest).max() > 1:
        return False
    return bool(np.percentile(darkest, 99.5) - np.percentile(darkest, 0.5) > 40)


def has_eosin(rgb: Array, glass: Colour, tissue: Array) -> bool:
    """Whether the tissue's colours leave the plane of haematoxylin and DAB, as H&E's do."""
    places = np.flatnonzero(tissue)
    pixels = rgb.reshape(-1, 3).take(places[:: 1 + len(places) // SAMPLE_PX], axis=0)
    density = optical_density(pixels[:, None], glass)[:, 0]
    strength = np.linalg.norm(density, axis=1)
    stained = strength > 0.05
    if not stained.any():
        return True
    eosin = density[stained] @ AWAY_FROM_IMMUNOSTAIN / strength[stained]
    return bool(np.median(eosin) >= LEAST_EOSIN)


def _sampling_step(image: Array) -> int:
    return max(1, int((image.shape[0] * image.shape[1] / SAMPLE_PX) ** 0.5))
