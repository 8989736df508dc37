"""Which files may be slides, and what to say of the formats that cannot be read."""

from pathlib import Path

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
CZI_MAGIC = b"ZISRAWFILE"
PICTURE_MAGIC = (b"\x89PNG", b"\xff\xd8\xff", b"BM", b"P2", b"P5")
SCANNER_SUFFIXES = (
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".avs"),
    *(".qptiff", ".vsi", ".dzi"),
)
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm")
MASK_SUFFIXES = (*PICTURE_SUFFIXES, ".tif", ".tiff", ".gif")
READ_SUFFIXES = (
    *SCANNER_SUFFIXES,
    *PICTURE_SUFFIXES,
    *(".tif", ".tiff", ".btf", ".tf2", ".tf8", ".dcm", ".dicom", ".zarr"),
)
BIO_FORMATS = "convert it to OME-Zarr with bioformats2raw"
ITS_VIEWER = "export it as SVS or TIFF from its scanner's viewer"
LIBVIPS = "convert it with `vips tiffsave IN OUT.tif --tile --pyramid --compression jpeg`"
UNSUPPORTED = {
    **dict.fromkeys([".isyntax", ".i2syntax"], ("Philips iSyntax", "convert it with isyntax2raw")),
    ".kfb": ("KFBIO", ITS_VIEWER),
    ".sdpc": ("Sqray SDPC", ITS_VIEWER),
    ".tmap": ("UNIC TMAP", ITS_VIEWER),
    **dict.fromkeys([".mds", ".mdsx"], ("Motic", ITS_VIEWER)),
    ".tron": ("InteMedic TRON", ITS_VIEWER),
    ".zyp": ("Winmedic ZYP", ITS_VIEWER),
    ".vsf": ("VMscope VSF", ITS_VIEWER),
    ".szi": ("zipped DeepZoom", "unzip it, and give the .dzi"),
    ".afi": ("Aperio fluorescence", BIO_FORMATS),
    ".ndpis": ("a Hamamatsu set of channels", BIO_FORMATS),
    ".zvi": ("Zeiss ZVI", BIO_FORMATS),
    ".nd2": ("Nikon ND2", BIO_FORMATS),
    ".lif": ("Leica LIF", BIO_FORMATS),
    **dict.fromkeys([".oib", ".oif", ".oir"], ("Olympus FluoView", BIO_FORMATS)),
    ".ims": ("Imaris", BIO_FORMATS),
    **dict.fromkeys([".jp2", ".j2k", ".jpx"], ("plain JPEG 2000", LIBVIPS)),
    ".jxl": ("JPEG XL", LIBVIPS),
    ".webp": ("WebP", LIBVIPS),
    **dict.fromkeys([".heic", ".avif"], ("HEIF", LIBVIPS)),
}
# A file with one of these gets a row, whether or not it can be read.
SLIDE_SUFFIXES = (*READ_SUFFIXES, *UNSUPPORTED)


def magic_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(CZI_MAGIC))


def why_unread(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in UNSUPPORTED:
        return "it is not an image in any format that wsiseg reads"
    name, advice = UNSUPPORTED[suffix]
    return f"its format, {name}, is not supported; {advice}"
