"""`rsa-depth pack`"""

from __future__ import annotations

from argparse import Namespace

from rsa_ros.model_folder import ModelFolder
from rsa_ros.training.pack import pack
from rsa_ros.training.store import check_free, copy_pretrained


def run(options: Namespace) -> None:
    check_free(options.out)
    model, arguments = ModelFolder(options.model), f"model:={options.out}"
    if options.auto_caption:
        from rsa_ros.captions.captioner import Captioner

        copy_pretrained(Captioner(options.caption_model).folder, options.out / "captions")
        arguments += f" caption_model:={options.out / 'captions'}"
    pack(model, options.out, options.preset)
    print(f"{options.out} needs no network: copy it to the robot, and launch with {arguments}")
