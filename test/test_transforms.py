import cv2
import numpy as np
import pytest
from scenes import START, link, message, pose_at

from rsa_ros.messages.headers import SECOND
from rsa_ros.messages.transforms import MissingTransform, Transforms


@pytest.mark.parametrize("seed", range(10))
def test_any_two_frames_of_a_random_tree(seed):
    rng, transforms, world = np.random.default_rng(seed), Transforms(), [np.eye(4)]
    for child in range(1, 9):
        parent, pose = rng.integers(child), np.eye(4)
        pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(rng.normal(0, 2, 3))[0], rng.normal(0, 3, 3)
        transforms.add(message(link(f"/f{parent}", f"f{child}", pose)), static=child % 2)
        world.append(world[parent] @ pose)
    for a, b in rng.integers(9, size=(10, 2)):
        assert np.allclose(
            transforms.lookup(f"f{a}", f"f{b}", START),
            np.linalg.inv(world[a]) @ world[b],
            atol=1e-4,
        )


def test_time_is_interpolated_bounded_and_may_jump_back():
    transforms = Transforms()
    for stamp, x, yaw in ((START + SECOND // 2, 2, -170), (START, 0, 170)):
        transforms.add(message(link("odom", "cam", pose_at(x, yaw=yaw), stamp)), static=False)
    assert np.allclose(
        transforms.lookup("odom", "cam", START + SECOND // 4), pose_at(1, yaw=180), atol=1e-6
    )
    with pytest.raises(MissingTransform, match="use_sim_time"):
        transforms.lookup("odom", "cam", START + 5 * SECOND)
    transforms.add(message(link("odom", "cam", pose_at(7), START - 60 * SECOND)), static=False)
    assert transforms.lookup("odom", "cam", START - 60 * SECOND)[0, 3] == 7


def test_loops_gaps_and_nonsense_give_a_reason():
    transforms, broken = Transforms(), np.eye(4)
    broken[0, 3] = np.nan
    for parent, child, pose in (("a", "b", np.eye(4)), ("b", "a", np.eye(4)), ("a", "c", broken)):
        transforms.add(message(link(parent, child, pose)), static=True)
    with pytest.raises(MissingTransform, match=r"'c' to 'a'.*a, b"):
        transforms.lookup("a", "c", START)
