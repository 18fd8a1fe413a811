import numpy as np
import pytest
from PIL import ExifTags, Image

from rsa_ros import Camera
from rsa_ros.cli.main import main


def run(tmp_path, *arguments):
    return main(["image", *map(str, arguments), "--out", str(tmp_path / "out"), "--backend", "cpu"])


def test_depth_picture_and_cloud(tmp_path, photo, estimator, capsys):
    Image.fromarray(photo[0]).save(tmp_path / "a.png")
    assert run(tmp_path, tmp_path / "a.png", "--text", "a garage", "--focal", 995) == 0
    expected = estimator(photo[0], Camera.from_focal(640, 480, 995), "a garage").depth
    assert np.array_equal(np.load(tmp_path / "out/a_depth.npy"), expected)
    assert Image.open(tmp_path / "out/a_depth.png").width > 1280
    head, _, body = (tmp_path / "out/a_cloud.ply").read_bytes().partition(b"end_header\n")
    assert f"element vertex {len(body) // 15}\n".encode() in head
    assert run(tmp_path, tmp_path / "a.png") == 2 and "--overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("tags", "options", "words"),
    [
        ({}, (), "502 px, from an assumed"),
        ({"FocalLengthIn35mmFilm": 26}, (), "481 px, from EXIF"),
        (
            {"FocalLength": 10, "FocalPlaneXResolution": 2540, "ExifImageWidth": 1280},
            (),
            "500 px, from EXIF",
        ),
        ({"FocalLengthIn35mmFilm": 26}, ("--fov", 90), "320 px, from --fov"),
    ],
)
def test_the_focal_length_and_where_it_came_from(tmp_path, photo, capsys, tags, options, words):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # Stored on its side, as phones do.
    exif[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in tags.items()}
    Image.fromarray(np.rot90(photo[0])).save(tmp_path / "a.JPG", exif=exif)
    assert run(tmp_path, tmp_path, *options) == 0
    assert words in capsys.readouterr().out and np.load(tmp_path / "out/a_depth.npy").shape == (
        480,
        640,
    )


def test_one_bad_file_does_not_stop_a_folder(tmp_path, photo, caplog):
    (tmp_path / "a.jpg").write_text("no picture")
    Image.fromarray(photo[0] * 0).save(tmp_path / "b.png")
    Image.fromarray(photo[0]).convert("L").save(tmp_path / "c.png")
    assert run(tmp_path, tmp_path) == 2
    assert "a.jpg" in caplog.text and "black" in caplog.text
    assert [file.name for file in (tmp_path / "out").glob("*.npy")] == ["c_depth.npy"]
