"""Tells one slide from another by content, wherever it lies and whatever it is called."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

SAMPLE_BYTES = 1 << 16
SAMPLES = 512


def content_hash(files: Sequence[Path]) -> str:
    """Of every byte up to 32 MiB. Of a larger slide, its file sizes and 32 MiB spread evenly."""
    sizes = file_sizes(files)
    ordered = sorted(sizes, key=sizes.__getitem__)
    digest = hashlib.sha256(repr([sizes[file] for file in ordered]).encode())
    total = sum(sizes.values())
    stride = max(1, len(ordered) // SAMPLES)
    for file in ordered[::stride]:
        count = -(-sizes[file] * SAMPLES // max(total, 1))
        with file.open("rb") as stream:
            if count * SAMPLE_BYTES >= sizes[file]:
                digest.update(stream.read())
                continue
            for start in np.linspace(0, sizes[file] - SAMPLE_BYTES, max(count, 2)):
                stream.seek(int(start))
                digest.update(stream.read(SAMPLE_BYTES))
    return digest.hexdigest()


def file_sizes(entries: Sequence[Path]) -> dict[Path, int]:
    return {file: file.stat().st_size for entry in entries for file in _files_in(entry)}


def _files_in(entry: Path) -> list[Path]:
    return sorted(filter(Path.is_file, entry.rglob("*"))) if entry.is_dir() else [entry]
