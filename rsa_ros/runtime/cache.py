"""The cache of exported graphs and compiled engines: atomic, locked, and checked when read."""

from __future__ import annotations

import atexit
import hashlib
import logging
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

log = logging.getLogger(__name__)
_SEAL = "checksums"


def cache_root() -> Path:
    return Path(os.environ.get("RSA_CACHE") or user_cache_path("rsa_ros"))


@cache
def _writable(root: Path) -> Path:
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
        return root
    except OSError:
        log.warning("%s is not writable, so every start builds again; set RSA_CACHE", root)
        scratch = Path(tempfile.mkdtemp(prefix="rsa_ros-"))
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        return scratch


def _checksums(folder: Path) -> str:
    lines = []
    for path in sorted(set(folder.iterdir()) - {folder / _SEAL}):
        crc = 0
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                crc = zlib.crc32(block, crc)
        lines.append(f"{crc:08x} {path.name}\n")
    return "".join(lines)


def _is_whole(folder: Path) -> bool:
    try:
        return (folder / _SEAL).read_bytes() == _checksums(folder).encode()
    except OSError:
        return False


def cached(name: str, key: object, build: Callable[[Path], object]) -> Path:
    """The folder that `build` fills, built only if no whole one exists for `key`."""
    entry = f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}"
    if _is_whole(cache_root() / entry):  # Needs no lock, so a read-only cache serves too.
        return cache_root() / entry
    root = _writable(cache_root())
    folder, partial = root / entry, root / f"{entry}.partial"
    with FileLock(root / f"{entry}.lock"):
        if not _is_whole(folder):
            log.info("building %s; this is done once", name)
            for stale in (folder, partial):
                shutil.rmtree(stale, ignore_errors=True)
            partial.mkdir()
            try:
                build(partial)
                (partial / _SEAL).write_bytes(_checksums(partial).encode())
                partial.rename(folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder
