"""One frame, from pixels to metres."""

from __future__ import annotations

import logging
import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rsa_ros.blindness import blindness
from rsa_ros.camera import Camera
from rsa_ros.errors import InputError
from rsa_ros.lens import pinhole_view
from rsa_ros.model_folder import ModelFolder
from rsa_ros.percept import Percept, Sight
from rsa_ros.result import Result
from rsa_ros.runtime.backend import open_backend
from rsa_ros.runtime.check import OUTPUTS
from rsa_ros.scale.floor import floor_opinion
from rsa_ros.scale.history import History
from rsa_ros.scale.image import image_opinion
from rsa_ros.scale.opinion import Opinion, Verdict, combine
from rsa_ros.scale.points import points_opinion
from rsa_ros.scale.senses import Senses
from rsa_ros.scale.text import TextSource, from_raw, text_opinion
from rsa_ros.settings import Settings

log = logging.getLogger(__name__)
_MOST_DOUBTFUL = 0.6  # With more of the view doubtful, a thin cloud would pass for a clear way.


class DepthEstimator:
    """Metric depth from one camera. Keywords are settings: model, preset, backend, scale_from..."""

    def __init__(self, settings: Settings | None = None, **changes: Any) -> None:
        if "model" in changes:
            changes["model"] = str(changes["model"] or "")
        self.settings = settings = replace(settings or Settings(), **changes)
        self.backend = open_backend(ModelFolder(settings.model), settings)
        exports = self.backend.exports
        self.preset, self.model = self.backend.preset, exports.model
        self.prior = Opinion.of(self.model.manifest.prior_mean, self.model.manifest.prior_sigma)
        self.tokens, self._design = self.model.tokens(self.preset), self.model.manifest.architecture
        self.text = TextSource(lambda: exports.common, exports.common_key, self._design.context > 0)
        self._own = "image" if self._design.metric else "prior"
        self.reset()
        log.info("backend %s, preset %s", self.backend.name, self.preset)

    def __call__(
        self,
        rgb: np.ndarray,
        camera: Camera,
        text: str | None = None,
        *,
        points: ArrayLike | None = None,
        floor: ArrayLike | None = None,
        pose: ArrayLike | None = None,
        stamp: float | None = None,
    ) -> Result:
        """See docs/api.md. A call without `stamp` is independent of earlier calls."""
        senses = Senses.checked(points, floor, pose, stamp)
        percept = self.perceive(_checked(rgb, camera), camera)
        said = self.text(self.settings.scene_text if text is None else text)
        return self.resolve(percept, said, senses)

    @property
    def setup(self) -> dict[str, str]:
        """What `auto` came to."""
        return {
            "backend": self.backend.name,
            "precision": self.backend.precision,
            "preset": self.preset,
            "backbone": self.model.manifest.backbone,
        }

    def prepare(self, camera: Camera) -> None:
        """Build and check what this camera needs, so that its first frame is quick too."""
        self.backend.encoder(pinhole_view(camera, self.tokens).grid)
        for output in OUTPUTS:
            self.backend.projector(output)

    def reset(self) -> None:
        """Forget earlier frames."""
        self._history = History(anchored=self._design.metric)

    def perceive(self, rgb: np.ndarray, camera: Camera) -> Percept:
        """Run the network: the costly half of a frame."""
        view, sight = pinhole_view(camera, self.tokens), Sight(rgb, camera)
        meanwhile = partial(self._history.anticipate, sight)
        maps, (mean, sigma, raw) = self.backend.encode(view.straighten(rgb), view.grid, meanwhile)
        opinion = self.prior
        if self._design.metric:
            opinion = image_opinion(mean, sigma, view.focal, view.grid)
        return Percept(sight, view.bend(maps), opinion, tuple(raw.tolist()))

    def applied(self, said: Opinion | None, percept: Percept) -> Opinion | None:
        """What a sentence's opinion, from `self.text`, means for this percept."""
        return from_raw(said, *percept.raw) if said and self._design.paper else said

    def resolve(self, percept: Percept, said: Opinion | None, senses: Senses) -> Result:
        """Give a percept its size. `said` is the sentence's opinion, from `self.text`."""
        said = self.applied(said, percept)
        problem = blindness(percept.rgb, percept.maps[2].max() > 0.5) or self._distrust(percept)
        if problem:
            verdict = combine({"prior": self.prior})
        elif self.settings.scale_from == "text":
            verdict = combine({"text": said} if said else {"prior": self.prior})
        elif self.settings.scale_from == "image":
            verdict = combine({self._own: percept.opinion})
        else:
            verdict = self._weigh(percept, said, senses)
        if not problem and verdict.estimate.sigma > self.settings.max_scale_error:
            problem = (
                f"the scale is unsure by a factor of {math.exp(verdict.estimate.sigma):.1f}: "
                "describe the place in scene_text, or use scale_from all with camera_height"
            )
        return Result(percept, verdict, problem, self.backend, self.settings)

    def _weigh(self, percept: Percept, said: Opinion | None, senses: Senses) -> Verdict:
        history = self._history if senses.stamp is not None else None
        image = percept.opinion
        if history:
            image = history.advance(percept, senses, self.settings.smoothing)
        text = text_opinion(said, self.prior, image, sighted=self._design.metric)
        seen = combine(_present({self._own: image, "text": text}))
        belief = seen.estimate
        measured = {
            "floor": None if senses.floor is None else floor_opinion(percept, belief, senses.floor),
            "points": None
            if senses.points is None
            else points_opinion(percept, belief, senses.points),
            "odometry": history.odometry(percept, belief, senses.pose) if history else None,
        }
        others = history.remember(image, _present(measured)) if history else _present(measured)
        return combine({**seen.opinions, **others}) if others else seen

    def _distrust(self, percept: Percept) -> str | None:
        opinion = percept.opinion
        if not np.isfinite(percept.maps.sum() + opinion.mean.sum() + opinion.information.sum()):
            return "the network's output is not finite: set precision to fp32"
        relative, error, sky = percept.maps[:, ::4, ::4]
        doubtful = error[(relative >= 0) & (sky < 0.5)] > self.settings.max_pixel_error
        if doubtful.size < 0.02 * error.size or doubtful.mean() > _MOST_DOUBTFUL:
            return "the network recognises too little in the picture: check focus, light and aim"
        return None


def _present(opinions: dict[str, Opinion | None]) -> dict[str, Opinion]:
    return {name: opinion for name, opinion in opinions.items() if opinion}


def _checked(rgb: np.ndarray, camera: Camera) -> np.ndarray:
    rgb = np.asarray(rgb)
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3:
        raise InputError(
            f"the picture must be height x width x 3 uint8, not {rgb.shape} {rgb.dtype}"
        )
    if rgb.shape[1::-1] != camera.size:
        raise InputError(
            f"the picture is {rgb.shape[1]}x{rgb.shape[0]} but the camera is "
            f"{camera.width}x{camera.height}; see Camera.resized"
        )
    return rgb
