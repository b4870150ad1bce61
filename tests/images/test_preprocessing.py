"""Resizing, cropping and normalising, against Pillow and NumPy."""

import numpy as np
import pytest
from command import infer_output, refusal
from PIL import Image
from tiny_models import echo_model, noise_picture

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
CAFFE_MEAN = np.array([103.939, 116.779, 123.68])
PICTURE = noise_picture(90, 61)


def resize(picture, width, height, resample=Image.BILINEAR):
    """Across, then down. Pillow rounds between its two passes, and their order depends on its version."""
    return picture.resize((width, picture.height), resample).resize((width, height), resample)


def centre_crop(picture, side, shorter_side, resample=Image.BILINEAR):
    """As torchvision's Resize and CenterCrop do it."""
    width, height = (shorter_side * size // min(picture.size) for size in picture.size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    return np.array(resize(picture, width, height, resample).crop((left, top, left + side, top + side)))


def prepared(folder, picture, shape, dtype, *options):
    picture.save(folder / "picture.png")
    return infer_output(echo_model(folder / "m.onnx", (1, *shape), dtype), folder / "picture.png", *options)[0]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
def test_the_resize_gives_exactly_pillows_bytes(tmp_path, name, seed):
    random = np.random.default_rng(seed)
    picture = noise_picture(*np.exp(random.uniform(1.5, 6, 2)).astype(int), seed)
    side, margin, other_side = map(int, random.integers(4, 60, 3))
    resample = Image.Resampling[name.upper()]
    got = prepared(tmp_path, picture, (side, side, 3), np.uint8, "--filter", name, "--resize", side + margin)
    np.testing.assert_array_equal(got, centre_crop(picture, side, side + margin, resample))
    got = prepared(tmp_path, picture, (side, other_side, 3), np.uint8, "--filter", name, "--resize", "stretch")
    np.testing.assert_array_equal(got, resize(picture, other_side, side, resample))


@pytest.mark.parametrize(
    ("size", "option", "resized", "corner"),
    [
        ((90, 61), "letterbox", (40, 27), (0, 2)),
        ((61, 90), "letterbox", (22, 32), (9, 0)),
        ((61, 90), "corner", (21, 32), (0, 0)),
        ((5, 4), "letterbox", (40, 32), (0, 0)),
        ((900, 2), "letterbox", (40, 1), (0, 15)),
    ],
)
def test_a_padded_picture_keeps_its_proportions(tmp_path, size, option, resized, corner):
    picture, expected = noise_picture(*size), Image.new("RGB", (40, 32), (114, 114, 114))
    expected.paste(resize(picture, *resized), corner)
    np.testing.assert_array_equal(prepared(tmp_path, picture, (32, 40, 3), np.uint8, "--resize", option), expected)
    pixels = np.array(expected)
    preset, levels = ("yolo", pixels / 255) if option == "letterbox" else ("yolox", pixels[..., ::-1])
    got = prepared(tmp_path, picture, (32, 40, 3), np.float32, "--preset", preset)
    np.testing.assert_allclose(got, levels, rtol=1e-6)


def test_a_wide_input_is_covered_and_cropped(tmp_path):
    expected = resize(PICTURE, 64, 43).crop((4, 14, 60, 28))
    np.testing.assert_array_equal(prepared(tmp_path, PICTURE, (14, 56, 3), np.uint8), expected)


def test_a_long_strip_is_resized_only_where_it_is_kept(tmp_path):
    strip = Image.new("RGB", (65535, 1), "red")  # Whole, it would be 16,776,960 x 256.
    strip.paste("blue", (32700, 0, 32800, 1))
    assert (prepared(tmp_path, strip, (224, 224, 3), np.uint8) == [0, 0, 255]).all()


BILINEAR, BICUBIC = centre_crop(PICTURE, 28, 32), centre_crop(PICTURE, 28, 32, Image.BICUBIC)
EXPECTED = {
    "": (BILINEAR / 255 - MEAN) / DEVIATION,
    "--preset timm": (BICUBIC / 255 - MEAN) / DEVIATION,
    "--preset inception": BILINEAR / 127.5 - 1,
    "--preset caffe": BILINEAR[..., ::-1] - CAFFE_MEAN,
    "--preset caffe --channel-order rgb": BILINEAR - CAFFE_MEAN[::-1],
    "--channel-order bgr --mean 0.1,0.2,0.3 --std 2": (BILINEAR[..., ::-1] / 255 - [0.1, 0.2, 0.3]) / 2,
    "--range 255 --mean 0 --std 1": BILINEAR,
    "--range 255": (BILINEAR / 255 - MEAN) / DEVIATION,
}


@pytest.mark.parametrize("options", EXPECTED)
def test_presets_and_changes_to_them(tmp_path, options):
    got = prepared(tmp_path, PICTURE, (3, 28, 28), np.float32, *options.split())
    np.testing.assert_allclose(got, EXPECTED[options].transpose(2, 0, 1), rtol=1e-6, atol=1e-6)


def test_nhwc_and_fp16_are_recognised(tmp_path):
    got = prepared(tmp_path, PICTURE, (28, 28, 3), np.float16)
    np.testing.assert_array_equal(got, EXPECTED[""].astype(np.float32).astype(np.float16), strict=True)


@pytest.mark.parametrize("shape", [(1, 28, 28), (28, 28, 1)])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_grey_input_is_recognised(tmp_path, shape, mode):
    expected = (centre_crop(PICTURE.convert("L"), 28, 32) / 255 - 0.449) / 0.226
    got = prepared(tmp_path, PICTURE.convert(mode), shape, np.float32)
    np.testing.assert_allclose(got, expected.reshape(shape), atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "options", "message"),
    [
        (np.float32, "--mean 123.7,116.3,103.5", "set the range to 255"),
        (np.float32, "--std 0", "deviation positive"),
        (np.float32, "--resize 27", "shorter side from 28"),
        (np.uint8, "--mean 0.5", "takes pixels as they are"),
    ],
)
def test_options_that_cannot_be_meant_are_refused(tmp_path, dtype, options, message):
    PICTURE.save(tmp_path / "picture.png")
    model = echo_model(tmp_path / "m.onnx", (1, 3, 28, 28), dtype)
    assert message in refusal(model, tmp_path / "picture.png", *options.split())


@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
def test_a_jpeg_that_is_decoded_in_part_gives_the_whole_ones_bytes(tmp_path, name):
    random = np.random.default_rng(1)
    for kind in ("jpg", "png"):
        (tmp_path / kind).mkdir()
    for i in range(120):
        picture = noise_picture(*np.exp(random.uniform(0.5, 6, 2)).astype(int), i).convert("RGB" if i % 7 else "L")
        picture.save(tmp_path / f"jpg/{i}.jpg", subsampling=i % 3, progressive=i % 4 == 0, restart_marker_rows=i % 5)
    model = echo_model(tmp_path / "m.onnx", (1, 20, 20, 3), np.uint8)
    for jpeg in (tmp_path / "jpg").iterdir():
        Image.open(jpeg).save(tmp_path / f"png/{jpeg.stem}.png")
    part, whole = (infer_output(model, tmp_path / kind, "--filter", name, "--resize", 31) for kind in ("jpg", "png"))
    np.testing.assert_array_equal(part, whole)
