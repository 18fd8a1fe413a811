"""Finding the camera and the ground truth among a bag's topics."""

from __future__ import annotations

from collections.abc import Sequence
from posixpath import commonpath

from rsa_ros.bags.reader import Bag, absolute
from rsa_ros.errors import InputError
from rsa_ros.messages.headers import frame_of


def named(bag: Bag, topic: str, option: str, *kinds: str) -> str:
    """The topic that the user asked for, with or without its transport's suffix."""
    candidates = bag.topics_of(*kinds)
    for suffix in ("", "/compressed", "/compressedDepth"):
        if absolute(topic) + suffix in candidates:
            return absolute(topic) + suffix
    known = f"choose one of {', '.join(candidates)}" if candidates else "the bag has none"
    raise InputError(f"{option} {topic} is no {' or '.join(kinds)} topic in {bag.path}; {known}")


def _only(candidates: Sequence[str], what: str, option: str) -> str:
    # One stream, recorded both raw and compressed, is no choice.
    candidates = [t for t in candidates if t.rpartition("/compressed")[0] not in candidates]
    if len(candidates) > 1:
        raise InputError(
            f"the bag has several {what}; choose with {option}: {', '.join(candidates)}"
        )
    return candidates[0] if candidates else ""


def _is_depth(bag: Bag, topic: str) -> bool:
    message = bag.first(topic)
    label = getattr(message, "format", None) or getattr(message, "encoding", "")
    by_name = "depth" in topic.lower() and label.lower().startswith("mono16")
    return (
        by_name
        or label.lower().startswith(("16uc1", "32fc1"))
        or "compresseddepth" in label.lower()
    )


def _pictures(bag: Bag, depth: bool) -> list[str]:
    topics = [t for t in bag.topics_of("Image", "CompressedImage") if "metric_depth" not in t]
    return [topic for topic in topics if _is_depth(bag, topic) == depth]


def find_info(bag: Bag, image: str) -> str:
    """The CameraInfo beside an image topic, or else in its frame; "" if there is none."""
    infos = [topic for topic in bag.topics_of("CameraInfo") if "metric_depth" not in topic]
    beside = [t for t in infos if image.startswith(t.rpartition("/")[0] + "/")]
    frame = frame_of(bag.first(image))
    in_frame = [topic for topic in infos if frame_of(bag.first(topic)) == frame]
    candidates = [t for t in beside if t in in_frame] or beside or in_frame
    closeness = {topic: len(commonpath([topic, image])) for topic in candidates}
    closest = [topic for topic in candidates if closeness[topic] == max(closeness.values())]
    return _only(closest, f"CameraInfo topics for {image}", "--info-topic")


def find_camera(bag: Bag, image: str = "", info: str = "") -> tuple[str, str]:
    if image:
        image = named(bag, image, "--image-topic", "Image", "CompressedImage")
    elif not (image := _only(_pictures(bag, depth=False), "cameras", "--image-topic")):
        raise InputError(
            f"{bag.path} has no camera topic; it has {', '.join(bag.types) or 'nothing readable'}"
        )
    return image, named(bag, info, "--info-topic", "CameraInfo") if info else find_info(bag, image)


def find_truth(bag: Bag, truth: str = "") -> str:
    if truth:
        return named(bag, truth, "--truth-topic", "Image", "CompressedImage", "PointCloud2")
    clouds = [topic for topic in bag.topics_of("PointCloud2") if "metric_depth" not in topic]
    if truth := _only(_pictures(bag, depth=True) + clouds, "possible truths", "--truth-topic"):
        return truth
    raise InputError(
        f"{bag.path} has no depth image or point cloud to score against; record one, "
        "or look at the result with `rsa-depth replay --video`"
    )
