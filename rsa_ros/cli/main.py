"""`rsa-depth`: the options. Each command's module is imported only when it runs."""

from __future__ import annotations

import argparse
import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from rsa_ros.errors import RsaError
from rsa_ros.settings import SPECS, Settings

LOWER_BOUNDS = ("delta1", "delta2", "delta3")
UPPER_BOUNDS = ("abs_rel", "rmse", "rmse_log", "log10", "silog", "flicker")


def settings_of(options: argparse.Namespace) -> Settings:
    return Settings(**{name: value for name, value in vars(options).items() if name in SPECS})


def _add_settings(parser: argparse.ArgumentParser, *groups: str) -> None:
    for group in groups:
        section = parser.add_argument_group(f"{group} settings")
        for name, spec in SPECS.items():
            if spec.group == group and name != "scene_text":
                text = spec.description.replace("%", "%%") + (
                    f" Default: {spec.default}." if spec.default else ""
                )
                flag = "--" + name.replace("_", "-")
                if isinstance(spec.default, bool):
                    section.add_argument(flag, action="store_true", help=text)
                else:
                    shown = "|".join(spec.choices) or "VALUE"
                    section.add_argument(
                        flag,
                        type=type(spec.default),
                        default=spec.default,
                        metavar=shown,
                        help=text,
                    )


def _add_bag_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--image-topic", default="", help="the camera, if the bag has several")
    parser.add_argument("--info-topic", default="", help="its CameraInfo, if that is not beside it")
    parser.add_argument("--text", help="a sentence about the scene, in place of the recorded ones")


def _add_sizes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--image-size",
        dest="sizes",
        action="append",
        metavar="WxH",
        help="640x480; may be repeated",
    )


def _add_eval_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="a bag, an index.csv or a split file")
    _add_bag_options(parser)
    add("--truth-topic", default="", help="a depth image or cloud, if the bag has several")
    add(
        "--tolerance",
        type=float,
        default=0.0,
        help="seconds between paired stamps (0.02; a cloud 0.05)",
    )
    add(
        "--truth-range",
        type=float,
        default=0.0,
        help="score up to these metres (10; a cloud 80; a data set's own)",
    )
    add(
        "--skip",
        type=float,
        default=0.0,
        help="seconds at a bag's start that are played but not scored",
    )
    add(
        "--every-pixel",
        action="store_true",
        help="in a bag, score all pixels and not 10,000 a frame",
    )
    add("--split", default="val", help="an index's split (val)")
    add("--dataset", action="append", help="only this data set of an index; may be repeated")
    add("--data-root", type=Path, help="the folder of a split file's pictures")
    add("--truth-root", type=Path, help="the folder of its ground truth, if that is another")
    add("--captions", type=Path, help="the folder of its captions")
    add(
        "--drawn-points",
        type=int,
        default=0,
        help="give a data set this many true points, a third of them wrong",
    )
    for kind, what in (
        ("json", "the summary"),
        ("csv", "a row for each frame"),
        ("report", "an HTML page"),
    ):
        add(f"--{kind}", type=Path, metavar="FILE", help=f"write {what}")
    gates = parser.add_argument_group("exit with status 1 unless the 'all sources' row meets")
    for side, metrics in (("min", LOWER_BOUNDS), ("max", UPPER_BOUNDS)):
        for metric in metrics:
            gates.add_argument(f"--{side}-{metric.replace('_', '-')}", type=float, metavar="X")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="rsa-depth", description="Depth in metres from one camera.")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *groups: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        _add_settings(sub, *groups)
        return sub

    add = command(
        "demo", "feed the real node a photograph with known depth", "network"
    ).add_argument
    add(
        "--out", type=Path, default=Path("demo_output"), help="the folder for the picture and cloud"
    )

    add = command(
        "image", "depth, a picture and a cloud from photographs", "network", "depth", "camera"
    ).add_argument
    add("pictures", nargs="+", type=Path, metavar="PICTURE", help="files, or folders of them")
    add("--text", default="", help="a sentence about the scene")
    add("--focal", type=float, default=0.0, help="the focal length in pixels")
    add("--out", type=Path, default=Path(), help="the folder to write to (the current one)")
    add("--overwrite", action="store_true", help="replace earlier results")

    _add_sizes(command("build", "build and check the engines ahead of the first start", "network"))

    everything = "network", "depth", "camera", "robot", "output"
    replay = command(
        "replay", "write a bag of the node's outputs for every frame of a bag", *everything
    )
    add = replay.add_argument
    add("bag", type=Path, metavar="BAG")
    add("--out", type=Path, required=True, metavar="DIR", help="the new bag")
    _add_bag_options(replay)
    add(
        "--video",
        action="store_true",
        help="also write DIR/depth.mp4: camera and depth side by side",
    )
    add("--outputs", default="", help="only these, such as depth,points,scan (all)")
    add(
        "--storage",
        choices=("mcap", "sqlite3"),
        default="mcap",
        help="sqlite3 needs no plugin on Humble",
    )
    add("--overwrite", action="store_true", help="replace the bag in DIR")

    _add_eval_options(command("eval", "score against ground truth", *everything))

    bench = command("bench", "time this machine, beside the peer recipe", "network")
    _add_sizes(bench)
    add = bench.add_argument
    add("--picture", type=Path, help="time this picture in place of a rendered room")
    add("--rounds", type=int, default=8, help="turns that each contender takes (8)")
    add("--live", action="store_true", help="also time the node from another process")
    add("--json", type=Path, metavar="FILE", help="write the figures")

    add = command(
        "train", "train a model; the same command resumes an interrupted run"
    ).add_argument
    add("data", type=Path, metavar="DATA", help="an index.csv, or its folder")
    add("--out", type=Path, required=True, metavar="DIR", help="the model folder")
    add("--steps", type=int, default=7500, help="each of two batches (7500)")
    add("--batch", type=int, default=2, help="views in a batch (2)")
    add("--seed", type=int, default=0)
    add(
        "--rendered",
        type=float,
        default=0.08,
        help="the share of views that are rendered rooms (0.08)",
    )
    add("--rank", type=int, default=16, help="of the backbone's adaptation; 0 freezes it (16)")
    add(
        "--concepts", type=int, default=0, help="iDisc concepts in the decoder; 0 for the plain one"
    )
    add("--workers", type=int, default=0, help="processes that prepare views, for a GPU")
    return top


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rsa_ros").setLevel(logging.INFO)
    try:
        import_module("rsa_ros.tuning").tune_process()
        return import_module(f"rsa_ros.cli.{options.command}").run(options) or 0
    except (RsaError, OSError) as error:
        print(f"rsa-depth: {error}", file=sys.stderr)
    except ModuleNotFoundError as error:
        extra = "train" if options.command == "train" else "demo"
        print(
            f"rsa-depth: {error}; run `pip install '.[{extra}]'` in the rsa_ros folder",
            file=sys.stderr,
        )
    except KeyboardInterrupt:
        print("rsa-depth: interrupted", file=sys.stderr)
        return 130
    return 2


if __name__ == "__main__":
    sys.exit(main())
