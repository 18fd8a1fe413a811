"""What stands on the floor, as a navigation stack needs it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rsa_ros.result import Result
from rsa_ros.scale.floor import floor_opinion
from rsa_ros.settings import Settings

_COLUMNS = 160
_PIXELS_A_BEAM = 1.6  # Fewer would leave beams that no pixel falls into.
_SUPPORT = 3  # Pixels that make an obstacle.
_TILT_MARGIN = 0.015  # The floor's height is less sure by this much for each metre ahead.
_FLOOR_MARGIN = 0.08  # And by this share of the camera's height, which is the error of depth.


def floor_from_angles(height: float, pitch: float, roll: float) -> np.ndarray:
    """The floor as the estimator takes it, from degrees down and degrees clockwise."""
    pitch, roll = math.radians(pitch), math.radians(roll)
    level = math.cos(pitch)
    return np.array([-math.sin(roll) * level, -math.cos(roll) * level, -math.sin(pitch), height])


def level_axes(floor: np.ndarray) -> np.ndarray:
    """Rows: ahead, left and up of a level frame at the camera, in the optical frame."""
    up = floor[:3]
    sight = np.array([0, 0, 1.0]) if abs(up[2]) < 0.999 else np.array([0, up[2], 0])
    ahead = sight - (sight @ up) * up
    ahead /= np.linalg.norm(ahead)
    return np.array([ahead, np.cross(up, ahead), up])


@dataclass(frozen=True, eq=False)
class Ground:
    """A thinned frame in the level frame."""

    rise: np.ndarray  # Each ray's, upwards and along the floor, for a depth of 1.
    run: np.ndarray
    ranges: np.ndarray  # Along the floor; Inf for sky, NaN where unknown.
    bearings: np.ndarray
    in_band: np.ndarray  # High enough to hit, and too low to pass under.
    trusted: np.ndarray

    @classmethod
    def of(cls, result: Result, floor: np.ndarray, settings: Settings) -> Ground:
        camera, estimate = result.percept.camera, result.verdict.estimate
        columns = min(_COLUMNS, camera.width)
        size = columns, max(2, round(camera.height * columns / camera.width))
        depth, (x, y) = result.depth_at(*size), camera.rays(*size)
        too_near = np.isneginf(depth)
        depth[too_near] = settings.min_depth
        directions = np.tensordot(
            level_axes(floor).astype("f4"), np.stack([x, y, np.ones_like(x)]), 1
        )
        # An error of scale lifts the whole floor into the band. Measure from where it appears.
        height = apparent = floor[3]
        if "floor" not in result.verdict.opinions and (
            seen := floor_opinion(result.percept, estimate, floor)
        ):
            apparent = height * math.exp(min(0.0, estimate.mean[0] - seen.mean[0]))
        rise, run = directions[2], np.hypot(*directions[:2])
        with np.errstate(invalid="ignore"):
            ranges, above = depth * run, depth * rise + apparent
        lowest = np.maximum(
            settings.scan_min_height, _FLOOR_MARGIN * height + _TILT_MARGIN * ranges
        )
        in_band = (above > lowest) & (above < settings.scan_max_height) & np.isfinite(ranges)
        trusted = np.isfinite(result.points_at(*size)[..., 2]) | too_near
        return cls(rise, run, ranges, np.arctan2(directions[1], directions[0]), in_band, trusted)


@dataclass(frozen=True, eq=False)
class Scan:
    first_angle: float
    step: float
    ranges: np.ndarray  # +Inf: seen to be free up to `reach`. NaN: not known.
    reach: float


def _nearest(beams: np.ndarray, ranges: np.ndarray, count: int) -> np.ndarray:
    """Each beam's range at which `_SUPPORT` pixels have been met; Inf if never."""
    order = np.argsort(beams + 1 - 1 / (1 + ranges.astype(float)))
    sizes = np.bincount(beams, minlength=count)
    nearest = np.full(count, np.inf, np.float32)
    enough = sizes >= _SUPPORT
    nearest[enough] = ranges[order[(np.cumsum(sizes) - sizes + _SUPPORT - 1)[enough]]]
    return nearest


def laser_scan(result: Result, floor: np.ndarray, settings: Settings) -> Scan:
    ground, camera = Ground.of(result, floor, settings), result.percept.camera
    seen = np.isfinite(ground.bearings)
    step = _PIXELS_A_BEAM * camera.width / camera.fx / ground.ranges.shape[1]
    first = float(ground.bearings[seen].min())
    beams = np.rint((np.where(seen, ground.bearings, first) - first) / step).astype(int)
    count = max(int(beams.max()) + 1, 2)

    # A camera that looks down sees only so far, and must not clear what lies beyond.
    highest = float(np.nanmax(ground.rise / ground.run))
    reach = (
        min(settings.scan_range, 0.8 * floor[3] / -highest) if highest < 0 else settings.scan_range
    )
    sure, unsure = ground.in_band & ground.trusted, ground.in_band & ~ground.trusted
    ranges = _nearest(beams[sure], ground.ranges[sure], count)
    ranges[ranges >= reach] = np.inf
    # Free means that the floor was followed, or something at its level seen, to the beam's end.
    low = ground.rise * reach <= (settings.scan_max_height - floor[3]) * ground.run
    beyond = (ground.ranges >= reach) & np.isfinite(ground.ranges)  # Sky this low may be a wall.
    passed = np.bincount(beams[low & beyond], minlength=count) > 0
    # A thin pole is all edge: not sure enough to mark, and certainly not free.
    suspected = _nearest(beams[unsure], ground.ranges[unsure], count) < 0.75 * np.minimum(
        ranges, reach
    )
    ranges[suspected | (np.isinf(ranges) & ~passed)] = np.nan
    return Scan(first, step, ranges, float(reach))
