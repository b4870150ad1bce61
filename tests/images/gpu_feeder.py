#!/usr/bin/env python3
"""Feeders and folders on a GPU, with a mock of nvJPEG that decodes to the CPU's own pixels.

So every batch must have the bits of Engine.prepare, whoever decoded it. ctest sets the library's path.
"""

import ctypes
import os
from pathlib import Path

import cnnrt
import gpu_pytest
import numpy as np
import pytest
from command import infer, infer_json, json_lines
from heads import CARD, SIDE, crowd
from onnx import helper
from photo_files import bad_files, baseline_files, cat, encode, other_files
from tiny_models import echo_model, save_model

MOCK = Path(os.environ["CNNRT_NVJPEG_MOCK"])
BASELINE, OTHER, BAD = baseline_files(61, 43), other_files(50, 70), bad_files(90, 60)


@pytest.fixture(autouse=True)
def mock(monkeypatch):
    """Loaded first, it is the copy that the name finds."""
    ctypes.CDLL(str(MOCK))
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{MOCK.parent}:{os.environ.get('LD_LIBRARY_PATH', '')}")


def echo(folder, shape=(3, 20, 24), dtype=np.float32, most=24):
    return cnnrt.Engine(cnnrt.Model(echo_model(folder / "m.onnx", ["n", *shape], dtype)), max_batch=most)


def check(engine, feeder, files, options=None):
    """Returns which of the files the GPU decoded."""
    batch, images = feeder.load(files)
    for item, image, file in zip(engine.run(batch)[0], images, files, strict=True):
        try:
            decoded = cnnrt.Image(file)
        except cnnrt.Error as error:
            assert (image.error.status, str(image.error), item.any()) == (error.status, str(error), False)
            continue
        assert (image.width, image.height, image.error) == (decoded.width, decoded.height, None)
        np.testing.assert_array_equal(item, engine.prepare([decoded], options)[0])
    return [image.decoded_on_gpu for image in images]


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((3, 20, 24), np.float32, cnnrt.Preprocess()),
        ((37, 35, 3), np.float16, cnnrt.Preprocess("timm", channel_order="bgr")),
        ((3, 100, 40), np.float32, cnnrt.Preprocess("yolo")),
        ((3, 34, 66), np.uint8, cnnrt.Preprocess("yolox")),
        ((1, 9, 70), np.float32, cnnrt.Preprocess("inception", resize="stretch")),
    ],
    ids=str,
)
def test_a_mixed_batch(tmp_path, shape, dtype, options):
    engine = echo(tmp_path, shape, dtype)
    files = [*BAD[:2], *BASELINE[:5], *OTHER, *BASELINE[5:], *BAD[2:]]
    assert all(each.error for each in cnnrt.Feeder(engine, options).load(BAD)[1])
    assert check(engine, cnnrt.Feeder(engine, options), files, options) == [file in BASELINE for file in files]


def test_tall_tiny_and_large_pictures(tmp_path):
    """Several bands of rows under one tile, enlarging, and more pixels than a slot has room for."""
    engine, options = echo(tmp_path), cnnrt.Preprocess("timm", resize="stretch")
    files = [encode(cat(33, 300)), encode(cat(1, 1), "PNG"), encode(cat(31, 40)), encode(cat(300, 200), "PNG")]
    assert check(engine, cnnrt.Feeder(engine, options, decoder="gpu"), files, options) == [True, False, False, False]


def test_more_pixels_than_the_gpu_holds_at_once(tmp_path):
    """Two of these fill its room. The crop is small, to keep the resizing short."""
    engine, options = echo(tmp_path), cnnrt.Preprocess(resize=2000)
    large = [encode(cat(4400, 4000), orientation=each, quality=30) for each in (1, 3)]
    files = [large[0], OTHER[0], large[1], large[0], BASELINE[0]]
    assert check(engine, cnnrt.Feeder(engine, options, decoder="gpu"), files, options) == [1, 0, 1, 1, 1]


def test_who_decodes(tmp_path):
    engine, files = echo(tmp_path), (BASELINE * 2)[:16]
    auto = cnnrt.Feeder(engine)
    assert not any(check(engine, auto, files[:15]))
    assert all(check(engine, auto, files)) and all(check(engine, auto, files[::-1] + BASELINE[:1]))
    assert auto.fallback_reason is None and auto.load([])[1] == []
    assert not any(check(engine, cnnrt.Feeder(engine, decoder="cpu"), files))


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("no-hardware", "this GPU has no JPEG decoder"),
        ("nvjpegCreateEx", "nvjpegCreateEx failed with status 6"),
        ("nvjpegJpegStateCreate", "nvjpegJpegStateCreate failed with status 6"),
        ("nvjpegJpegStreamCreate", "nvjpegJpegStreamCreate failed with status 6"),
        ("nvjpegJpegStreamParseHeader", None),
        ("nvjpegDecodeBatchedSupported", None),
        ("nvjpegDecodeBatchedInitialize", "nvjpegDecodeBatchedInitialize failed with status 6"),
        ("nvjpegDecodeBatched", "nvjpegDecodeBatched failed with status 6"),
    ],
)
def test_every_failure_goes_to_the_cpu(tmp_path, monkeypatch, fault, reason):
    monkeypatch.setenv("NVJPEG_MOCK", fault)
    engine = echo(tmp_path)
    feeder = cnnrt.Feeder(engine, decoder="gpu", threads=3)
    for first in range(4):
        assert not any(check(engine, feeder, [*BASELINE[first : first + 2], BAD[1]]))
    assert feeder.fallback_reason == reason


def test_the_hardware_is_tried_again_after_a_failure_or_a_refusal(tmp_path, monkeypatch):
    engine = echo(tmp_path)
    feeder = cnnrt.Feeder(engine, decoder="gpu")
    for fault, expected in [("", [1, 1]), ("nvjpegDecodeBatched", [0, 0])] * 3 + [("refuses-grey", [1, 0])]:
        monkeypatch.setenv("NVJPEG_MOCK", fault)
        assert check(engine, feeder, BASELINE[-2:]) == expected


@pytest.mark.parametrize(
    ("options", "fault", "on_gpu"),
    [
        ("--decoder gpu", "", len(BASELINE)),
        ("--decoder gpu --device cuda:0,0 --batch 2", "", len(BASELINE)),
        ("--decoder gpu --batch 2", "nvjpegDecodeBatched", 0),
        ("--decoder gpu --batch 8", "no-hardware", 0),
        ("--batch 4", "", 0),
    ],
)
def test_a_folder_gives_what_it_gives_on_the_cpu(tmp_path, monkeypatch, options, fault, on_gpu):
    monkeypatch.setenv("NVJPEG_MOCK", fault)
    model, folder = echo_model(tmp_path / "m.onnx", ["n", 3, 12, 16]), tmp_path / "in"
    folder.mkdir()
    for i, file in enumerate([*BASELINE[:7], *BAD, *OTHER, *BASELINE[7:]]):
        (folder / f"{i:02}.jpg").write_bytes(file)
    words = (model, folder, "--json", "--summary", "--output-dir")
    expected = infer(*words, tmp_path / "cpu", status=1)
    got = infer(*words, tmp_path / "gpu", *options.split(), status=1, device="cuda")
    note = "infer: decoding on the CPU: this GPU has no JPEG decoder\n" * (fault == "no-hardware")
    assert got.stderr == note + expected.stderr
    assert got.stdout.splitlines()[:-1] == expected.stdout.splitlines()[:-1]
    assert json_lines(got.stdout)[-1]["decoded_on_gpu"] == on_gpu
    np.testing.assert_array_equal(*(np.load(tmp_path / name / "output_0.npy") for name in ("gpu", "cpu")))


def test_a_detector_finds_the_same_boxes_in_a_batch_that_the_gpu_made(tmp_path):
    """The scores depend on the photo. Five photos are one batch on the host, or two and a smaller one on the GPU."""
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["brightest"], axes=[1, 2, 3]),
        helper.make_node("Reshape", ["brightest", "shape"], ["gain"]),
        helper.make_node("Mul", ["gain", "head"], ["y"]),
    ]
    weights = {"head": np.float32(np.hstack(crowd(0)).T[None]), "shape": np.int64([-1, 1, 1])}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": ["n", 3, SIDE, SIDE]}, {"y": None}, weights, metadata=CARD)
    photos = [tmp_path / f"{i}.jpg" for i in range(5)]
    for i, path in enumerate(photos):
        path.write_bytes(encode(cat(60 + 9 * i, 50).point(lambda level, i=i: level + 10 * i)))
    expected = infer_json(model, *photos, device="cuda")
    assert all(line["boxes"] for line in expected)
    assert infer_json(model, *photos, "--batch", 2, "--decoder", "gpu", device="cuda") == expected


@pytest.mark.parametrize(("count", "options", "on_gpu"), [(2047, "", 0), (2048, "", 2048), (2048, "--decoder cpu", 0)])
def test_only_a_long_list_goes_to_the_hardware_unasked(tmp_path, count, options, on_gpu):
    model = echo_model(tmp_path / "m.onnx", ["n", 1, 2, 2])
    (tmp_path / "a.jpg").write_bytes(encode(cat(32, 32)))
    words = (model, *[tmp_path / "a.jpg"] * count, "--resize", 32, "--workers", 2, "--json", "--summary")
    words += tuple(options.split())
    assert json_lines(infer(*words, device="cuda").stdout)[-1]["decoded_on_gpu"] == on_gpu


if __name__ == "__main__":
    gpu_pytest.main(__file__)
