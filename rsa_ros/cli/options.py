"""Every command's options. Nothing heavy is imported, so that `--help` is quick."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from pathlib import Path

from rsa_ros.settings import SPECS, Settings

LOWER_BOUNDS = ("delta1", "delta2", "delta3")
UPPER_BOUNDS = ("abs_rel", "rmse", "rmse_log", "log10", "silog", "flicker")
# What each method trains, and its usual steps and size.
ADAPTATIONS = {
    "backbone": ("the heads, the decoder and the backbone's low-rank change", 600, 1),
    "decoder": ("the heads and the decoder", 600, 1),
    "context": ("SIZE tokens that describe the site to the text head", 200, 4),
    "depth-tokens": ("a token for each of SIZE depths, which patches vote for", 400, 32),
    "depth-words": ("the same votes, for seven depths in plain words", 400, 1),
    "prompt": ("a patch of SIZE x SIZE pixels, which hides what is under it", 200, 50),
}
_CLIP = "timm/resnet50_clip.openai"
Parser = argparse.ArgumentParser


def settings_of(options: argparse.Namespace) -> Settings:
    return Settings(**{name: value for name, value in vars(options).items() if name in SPECS})


def _between(low: float, high: float = math.inf) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= (value := type(low)(text)) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not from {low} to {high}")
        return value

    return number


def _add_settings(parser: Parser, group: str) -> None:
    section = parser.add_argument_group(f"{group} settings")
    if group == "caption":
        text = "make the sentences from the pictures"
        section.add_argument("--auto-caption", action="store_true", help=text)
    for name, spec in SPECS.items():
        if spec.group == group and name != "scene_text":
            flag = "--" + name.replace("_", "-")
            text = spec.description.replace("%", "%%")
            text += f" Default: {spec.default}." if spec.default else ""
            if isinstance(spec.default, bool):
                section.add_argument(flag, action="store_true", help=text)
            else:
                kind, shown = type(spec.default), "|".join(spec.choices) or "VALUE"
                section.add_argument(
                    flag, type=kind, default=spec.default, metavar=shown, help=text
                )


def _add_bag(parser: Parser) -> None:
    parser.add_argument("--image-topic", default="", help="the camera, if the bag has several")
    parser.add_argument("--info-topic", default="", help="its CameraInfo, if that is not beside it")
    parser.add_argument("--text", help="a sentence about the scene, in place of the recorded ones")


def _add_truth(parser: Parser) -> None:
    parser.add_argument("--truth-topic", default="", help="a depth image or cloud, among several")
    for flag, text in (
        ("--tolerance", "seconds between paired stamps (0.02; a cloud 0.05)"),
        ("--truth-range", "truth counts up to these metres (10; a cloud 80; a data set's own)"),
    ):
        parser.add_argument(flag, type=_between(0.0), default=0.0, help=text)


def _add_sizes(parser: Parser) -> None:
    text = "640x480; may be repeated"
    parser.add_argument("--image-size", dest="sizes", action="append", metavar="WxH", help=text)


def _add_out(parser: Parser, what: str = "the new model folder") -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help=what)


def _demo(parser: Parser) -> None:
    text = "the folder for the picture and cloud"
    parser.add_argument("--out", type=Path, default=Path("demo_output"), help=text)


def _image(parser: Parser) -> None:
    add = parser.add_argument
    add("pictures", nargs="+", type=Path, metavar="PICTURE", help="files, or folders of them")
    add("--text", default="", help="a sentence about the scene")
    add("--focal", type=float, default=0.0, help="the focal length in pixels")
    add("--out", type=Path, default=Path(), help="the folder to write to (the current one)")
    add("--overwrite", action="store_true", help="replace earlier results")


def _replay(parser: Parser) -> None:
    add = parser.add_argument
    add("bag", type=Path, metavar="BAG")
    _add_out(parser, "the new bag")
    _add_bag(parser)
    add("--video", action="store_true", help="also write DIR/depth.mp4: camera beside depth")
    add("--outputs", default="", help="only these, such as depth,points,scan (all)")
    add("--storage", choices=("mcap", "sqlite3"), default="mcap", help="Humble reads sqlite3 as is")
    add("--overwrite", action="store_true", help="replace the bag in DIR")


def _eval(parser: Parser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="a bag, an index.csv or a split file")
    _add_bag(parser)
    _add_truth(parser)
    add("--skip", type=float, default=0.0, help="seconds of a bag that are played but not scored")
    add("--every-pixel", action="store_true", help="in a bag, score all pixels and not 10,000")
    add("--split", default="val", help="an index's split (val)")
    add("--dataset", action="append", help="only this data set of an index; may be repeated")
    add("--data-root", type=Path, help="the folder of a split file's pictures")
    add("--truth-root", type=Path, help="the folder of its ground truth, if that is another")
    add("--captions", type=Path, help="the folder of its captions")
    add("--caption-kind", default="natural", help="the kind of an index's captions (natural)")
    text = "give a data set this many true points, a third of them wrong"
    add("--drawn-points", type=_between(0), default=0, help=text)
    files = {"json": "the summary", "csv": "a row for each frame", "report": "an HTML page"}
    for kind, what in files.items():
        add(f"--{kind}", type=Path, metavar="FILE", help=f"write {what}")
    gates = parser.add_argument_group("exit with status 1 unless the 'all sources' row meets")
    for side, metrics in (("min", LOWER_BOUNDS), ("max", UPPER_BOUNDS)):
        for metric in metrics:
            gates.add_argument(f"--{side}-{metric.replace('_', '-')}", type=float, metavar="X")


def _bench(parser: Parser) -> None:
    add = parser.add_argument
    _add_sizes(parser)
    add("--picture", type=Path, help="time this picture in place of a rendered room")
    add("--rounds", type=int, default=8, help="turns that each contender takes (8)")
    add("--live", action="store_true", help="also time the node from another process")
    add("--json", type=Path, metavar="FILE", help="write the figures")


def _adapt(parser: Parser) -> None:
    add = parser.add_argument
    add("bag", type=Path, metavar="BAG", help="a recording with a depth image or LiDAR cloud")
    _add_out(parser)
    _add_bag(parser)
    _add_truth(parser)
    methods = "; ".join(f"{name}: {facts[0]}" for name, facts in ADAPTATIONS.items())
    usual = "The default is backbone, or decoder for a hub model."
    add("--method", choices=ADAPTATIONS, metavar="METHOD", help=f"{methods}. {usual}")
    add("--size", type=_between(1, 256), help="see --method")
    add("--steps", type=_between(1), help="of training; more take longer and may gain more")
    add("--seed", type=_between(0), default=0)


def _train(parser: Parser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="an index.csv, or its folder")
    _add_out(parser)
    text = "built-in: the network and all its heads; paper: a text head alone, on any model"
    add("--recipe", choices=("built-in", "paper"), default="built-in", help=text)
    add("--model", help="the model to go on from, or to give the paper's head; '' is the built-in")
    text = "0 keeps --model's network, and fits its gauge, doubts and text head anew (7500)"
    add("--steps", type=_between(0), default=7500, help=text)
    add("--batch", type=_between(1), help="frames in a batch (2; the paper's recipe 8)")
    add("--seed", type=_between(0), default=0)
    add = parser.add_argument_group("the built-in recipe").add_argument
    add("--backbone", help="another DINOv2, on which --model's heads are grafted and trained")
    share = _between(0.0, 1.0)
    add("--rendered", type=share, default=0.06, help="the share of rendered rooms (0.06)")
    add("--moved", type=share, default=0.35, help="the share of views from another place (0.35)")
    add("--rank", type=_between(0), default=16, help="of the backbone's change; 0 for none (16)")
    add("--concepts", type=_between(0), default=0, help="iDisc's, in the decoder; 0 for none (0)")
    add("--workers", type=_between(0), default=0, help="processes that prepare views, for a GPU")
    add = parser.add_argument_group("the paper's recipe").add_argument
    add("--text-encoder", default=_CLIP, help=f"CLIP or a sentence transformer ({_CLIP})")


def _convert(parser: Parser) -> None:
    add = parser.add_argument
    add("head", type=Path, metavar="FILE", help="a checkpoint from the authors' repository")
    add("--model", required=True, help="the hub model that it was trained for")
    add("--text-encoder", default=_CLIP, help=f"CLIP RN50, from the hub or a folder ({_CLIP})")
    _add_out(parser)


def _pack(parser: Parser) -> None:
    parser.add_argument("--model", default="", help=SPECS["model"].description)
    text = "fast leaves out the accurate preset's larger network, which a GPU uses"
    parser.add_argument("--preset", choices=SPECS["preset"].choices, default="auto", help=text)
    parser.add_argument("--auto-caption", action="store_true", help="add the caption model")
    caption = SPECS["caption_model"]
    parser.add_argument("--caption-model", default=caption.default, help=caption.description)
    _add_out(parser)


def parser() -> Parser:
    top = Parser(prog="rsa-depth", description="Depth in metres from one camera.")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    everything = "network depth camera robot output caption"
    for name, summary, add_options, groups in (
        ("demo", "feed the real node a photograph with known depth", _demo, "network"),
        ("image", "depth, a picture and a cloud from photographs", _image, "network depth camera"),
        ("build", "build and check the engines ahead of the first start", _add_sizes, "network"),
        ("pack", "write a model folder for a robot without a network", _pack, ""),
        (
            "replay",
            "write a bag of the node's outputs for each frame of a bag",
            _replay,
            everything,
        ),
        ("eval", "score against ground truth", _eval, everything),
        ("bench", "time this machine, beside the peer recipe", _bench, "network"),
        ("adapt", "fit a model to your site, from a bag", _adapt, "network camera caption"),
        ("train", "train a model; the same command resumes an interrupted run", _train, ""),
        ("convert", "make a model folder of a head that RSA's authors released", _convert, ""),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        add_options(command)
        for group in groups.split():
            _add_settings(command, group)
    return top
