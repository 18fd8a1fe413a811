"""The split files and caption folders of the RSA paper: NYUv2, KITTI Eigen and VOID."""

from __future__ import annotations

from functools import cache
from pathlib import Path, PurePosixPath

from rsa_ros.errors import InputError
from rsa_ros.evaluation.index import Entry
from rsa_ros.tables import read_text

_NYU = 518.8579, 519.4696, 325.5824, 253.7362
_KITTI_CENTRE = 609.56, 172.85  # The split files give only the focal length; scores need no more.


@cache
def _void_intrinsics(path: Path) -> tuple[float, float, float, float]:
    try:
        fx, _, cx, _, fy, cy, *_ = map(float, read_text(path).split())
    except ValueError as error:
        raise InputError(f"{path} is no 3 x 3 camera matrix") from error
    return fx, fy, cx, cy


def _first_caption(folder: Path | None, image: str) -> list[str]:
    if folder is None:
        return []
    lines = read_text(folder / PurePosixPath(image).with_suffix(".txt")).splitlines()
    return [line.strip() for line in lines if line.strip()][:1]


def read_split(
    path: Path, root: Path | None, truth_root: Path | None, captions: Path | None
) -> list[Entry]:
    """A line is `image depth focal` for NYUv2 and KITTI, and `image` alone for VOID."""
    root = root or path.parent
    truth_root, entries = truth_root or root, []
    for number, line in enumerate(read_text(path).replace("\\", "/").splitlines(), start=1):
        words = [word.lstrip("/") for word in line.split()]
        if not words or words[1:2] == ["None"]:  # KITTI lists frames that have no truth.
            continue
        image = words[0]
        if len(words) == 1 and "/image/" in image:
            lens = _void_intrinsics(root / image.rpartition("/image/")[0] / "K.txt")
            name, depth, unit, limits = (
                "void",
                "/ground_truth/".join(image.rsplit("/image/", 1)),
                1 / 256,
                (0.2, 5.0),
            )
        elif len(words) == 3 and "_drive_" in image and words[2].replace(".", "", 1).isdigit():
            lens = float(words[2]), float(words[2]), *_KITTI_CENTRE
            name, depth, unit, limits = "kitti", words[1], 1 / 256, (0.001, 80.0)
        elif len(words) == 3 and "sync_depth" in words[1]:
            lens, name, depth, unit, limits = _NYU, "nyu", words[1], 0.001, (0.001, 10.0)
        else:
            raise InputError(
                f"{path}, line {number} is no line of a NYUv2, KITTI Eigen or VOID split"
            )
        if not (root / image).is_file():
            raise InputError(
                f"{root / image} does not exist; give the data set's folder with --data-root"
            )
        if not (truth_root / depth).is_file():
            raise InputError(
                f"{truth_root / depth} does not exist; give its folder with --truth-root"
            )
        files = root / image, truth_root / depth
        entries.append(
            Entry(
                image,
                name,
                *files,
                unit,
                lens,
                limits[1],
                limits[0],
                captions=_first_caption(captions, image),
            )
        )
    return entries
