"""Where a slide is: a path, or a URL, which `Path` would break."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import unquote, urlsplit

from wsiseg.errors import UsageError

SCHEMES = ("http", "https", "s3", "gs")


@dataclass(frozen=True, order=True)
class Url:
    """It prints without its query and password, which may be secrets."""

    address: str
    whole: str = field(repr=False, compare=False)
    # Where the processes of a run keep what they have fetched, for each other.
    cache: Path | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return self.address

    def cached_in(self, folder: Path) -> Self:
        return replace(self, cache=folder)

    @property
    def scheme(self) -> str:
        return self.address.partition(":")[0]

    @property
    def _path(self) -> PurePosixPath:
        rest = self.address.partition("://")[2]
        return PurePosixPath("/", unquote(rest) if self.scheme.startswith("http") else rest)

    @property
    def parts(self) -> tuple[str, ...]:
        return self._path.parts

    @property
    def name(self) -> str:
        return self._path.name

    @property
    def stem(self) -> str:
        return self._path.stem

    @property
    def suffix(self) -> str:
        return self._path.suffix


type Location = Path | Url


def is_url(text: object) -> bool:
    return isinstance(text, str) and bool(re.match(r"[a-zA-Z][a-zA-Z0-9+.-]+://", text))


def location(given: str | Path | Url) -> Location:
    if isinstance(given, Url):
        return given
    if not (isinstance(given, str) and is_url(given)):
        return Path(given)
    scheme, _, rest = given.partition("://")
    if (scheme := scheme.lower()) not in SCHEMES:
        raise UsageError(f"a URL must begin with {', '.join(SCHEMES)}, not with {scheme}")
    try:
        parts = urlsplit(given)
    except ValueError:
        raise UsageError(f"a URL that begins with {scheme}:// names no host") from None
    address = f"{scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return Url(address, f"{scheme}://{rest}")


def without_secrets(text: str) -> str:
    """For a cell of a list, which may hold a second URL."""
    return re.sub(r"(?<=://)[^/?#]*@|[?#].*", "", text) if is_url(text) else text


def is_here(place: Location) -> bool:
    """Whether it may still be there. Nothing is asked of a server."""
    return isinstance(place, Url) or place.exists()
