"""Floods the live node, then leaves it running: `python test/soak.py [MINUTES]`."""

import sys
import time

import numpy as np
from skimage.data import stereo_motorcycle
from std_msgs.msg import String

from rsa_ros import Camera
from rsa_ros.messages.outputs import DEPTH, POINTS, TF, TOPICS
from rsa_ros.ros.trial import Trial, picture_message


def main(minutes):
    photo, camera = stereo_motorcycle()[0], Camera.from_focal(640, 480, 995)
    pictures = [
        picture_message(photo[:480, x : x + 640]) for x in [*range(0, 90, 3), *range(90, 0, -3)]
    ]
    with Trial({"camera_height": 1.06, "camera_pitch": 14}) as trial:
        for topic in (DEPTH, POINTS):
            trial.listen(topic)
        trial.until(lambda: trial.received[DEPTH], lambda: trial.send(pictures[0], camera))
        print("at 10 Hz: ", trial.stream(pictures, camera, 10, 3))
        print(
            "at 350 Hz:", trial.stream(pictures, camera, 350, 8), "oldest", max(trial.ages[DEPTH])
        )
        for topic in set(TOPICS) - {DEPTH, POINTS, TF}:
            trial.listen(topic)
        memory, end = [], time.monotonic() + 60 * minutes
        while time.monotonic() < end:
            trial.publish("scene_text", String(data=f"a garage with {len(memory)} boxes"))
            rate = trial.stream(pictures, camera, 30, 2)["rate_hz"]
            memory.append(trial.memory())
            if len(memory) % 30 == 0:
                print(f"{memory[-1]:.1f} MB, {rate:.1f} Hz", flush=True)
        warm = memory[len(memory) // 10]
        print(f"after warm-up {warm:.1f} MB, then at most {np.max(memory) / warm - 1:+.2%}")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 20)
