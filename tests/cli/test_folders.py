"""Many images at once: order, batches, bad files, and memory."""

import contextlib
import os
import pty
import subprocess

import numpy as np
import pytest
from command import INFER, infer, infer_json, json_lines, refusal
from onnx import helper
from tiny_models import colour_model, colour_picture, echo_model, noise_picture, save_model


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    """A folder, and each picture's path and class in order. Some are large, so that decoders finish out of turn."""
    folder = tmp_path_factory.mktemp("album")
    classes = np.random.default_rng(1).integers(0, 3, 101)
    paths = [folder / f"{i // 40}" / f"{i:03}.{'PNG' if i % 2 else 'png'}" for i in range(len(classes))]
    for i, (path, channel) in enumerate(zip(paths, classes, strict=True)):
        colour_picture(path, channel, (600, 400) if i % 10 == 0 else (24, 20))
    for ignored in ("notes.txt", "._000.png", ".cache/a.png"):
        colour_picture(folder / ignored, 0)
    (folder / "0" / "loop").symlink_to(folder)
    return folder, [(str(path), int(channel)) for path, channel in zip(paths, classes, strict=True)]


def best_classes(lines):
    return [(line["image"], line["top"][0]["index"]) for line in lines]


@pytest.mark.parametrize(
    ("model_batch", "options"),
    [("n", ""), ("n", "--batch 7 --workers 8"), ("n", "--batch 200"), (1, "--batch 4 --workers 1"), (8, "")],
)
def test_results_keep_their_order(tmp_path, album, model_batch, options):
    folder, expected = album
    model = colour_model(tmp_path / "m.onnx", batch=model_batch)
    assert best_classes(infer_json(model, folder, *options.split(), "--output-dir", tmp_path)) == expected
    assert np.load(tmp_path / "output_0.npy").argmax(axis=1).tolist() == [channel for _, channel in expected]


def test_a_photo_never_sees_the_others_of_its_batch(tmp_path):
    """The batch was opened by hand, and the Reshape left as it was."""
    nodes = [
        helper.make_node("GlobalAveragePool", ["x"], ["means"]),
        helper.make_node("Reshape", ["means", "row"], ["scores"]),
        helper.make_node("Softmax", ["scores"], ["y"]),
    ]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": ["n", 3, 8, 8]}, {"y": None}, {"row": np.int64([1, -1])})
    for channel in range(3):
        colour_picture(tmp_path / "in" / f"{channel}.png", channel)
    for batch in (1, 3):
        infer_json(model, tmp_path / "in", "--batch", batch, "--output-dir", tmp_path / str(batch))
    np.testing.assert_allclose(np.load(tmp_path / "3/output_0.npy"), np.load(tmp_path / "1/output_0.npy"), strict=True)


def test_each_photo_gets_its_own_number_of_rows(tmp_path):
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["means"], axes=[0, 2, 3], keepdims=0),
        helper.make_node("Relu", ["means"], ["bright"]),
        helper.make_node("NonZero", ["bright"], ["found"]),
        helper.make_node("Transpose", ["found"], ["y"]),
    ]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": ["n", 3, 8, 8]}, {"y": None}, output_dtype=np.int64)
    for name, channel in (("a", 2), ("b", None), ("c", 1)):
        colour_picture(tmp_path / "in" / f"{name}.png", channel)
    lines = infer_json(model, tmp_path / "in", "--output-dir", tmp_path)
    assert [line["outputs"][0]["shape"] for line in lines] == [[1, 1], [0, 1], [1, 1]]
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), np.int64([[2], [1]]), strict=True)


def test_a_bad_image_is_reported_and_skipped(tmp_path):
    good = [colour_picture(tmp_path / "in" / name, channel) for channel, name in enumerate(["a.png", "c.png", "e.png"])]
    (tmp_path / "in" / "b.jpg").write_text("no picture here")
    noise_picture(8, 8).save(tmp_path / "in" / "d.tiff")
    words = (tmp_path / "in", tmp_path / "absent.jpg", "--batch", 2, "--json", "--summary", "--output-dir", tmp_path)
    done = infer(colour_model(tmp_path / "m.onnx"), *words, status=1)
    *lines, summary = json_lines(done.stdout)
    assert best_classes(lines) == [(str(path), channel) for channel, path in enumerate(good)]
    assert (summary["images"], summary["skipped"]) == (3, 3)
    assert np.load(tmp_path / "output_0.npy").argmax(axis=1).tolist() == [0, 1, 2]
    causes = ["b.jpg: not an image", "d.tiff: TIFF is not supported", "absent.jpg: No such file"]
    assert all(cause in line for cause, line in zip(causes, done.stderr.splitlines(), strict=True))


def test_each_linked_folder_is_read_once_and_under_its_own_name(tmp_path):
    own = [colour_picture(tmp_path / "in" / f"{i}" / "a.png", i) for i in range(3)]
    colour_picture(tmp_path / "outside" / "b.png", 1)
    for i in range(3):
        (tmp_path / "in" / f"{i}" / "out").symlink_to(tmp_path / "outside")
        for j in range(3):
            (tmp_path / "in" / f"{i}" / f"to{j}").symlink_to(f"../{j}")
    found = [line["image"] for line in infer_json(colour_model(tmp_path / "m.onnx"), tmp_path / "in")]
    assert found == list(map(str, [own[0], tmp_path / "in/0/out/b.png", *own[1:]]))


def test_an_empty_folder_is_a_failure(tmp_path):
    assert "has no images" in refusal(colour_model(tmp_path / "m.onnx"), tmp_path)


def test_a_failure_of_every_image_stops_the_run_and_is_said_once(tmp_path, album):
    printed = refusal(colour_model(tmp_path / "m.onnx"), album[0], "--resize", "8", "--workers", "8")
    assert printed.count("\n") == 1 and "cannot resize to 8" in printed


def test_only_a_terminal_gets_a_progress_bar(tmp_path, album):
    words = [colour_model(tmp_path / "m.onnx"), album[0], "--batch", "25"]
    piped = infer(*words)
    assert piped.stderr == ""
    screen, terminal = pty.openpty()
    shown = subprocess.run([INFER, *words, "--device", "cpu"], stdout=subprocess.PIPE, stderr=terminal, check=True)
    os.close(terminal)
    drawn = b""
    with contextlib.suppress(OSError):  # A terminal passes its bytes on in pieces, and ends with EIO.
        while piece := os.read(screen, 4096):
            drawn += piece
    os.close(screen)
    assert b"25/101" in drawn and drawn.endswith(b"\r\x1b[K")
    assert shown.stdout.decode() == piped.stdout


def test_memory_does_not_grow_with_the_count(tmp_path, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=0")
    model, picture = echo_model(tmp_path / "m.onnx", [1, 3, 224, 224]), colour_picture(tmp_path / "a.png", 0)

    def peak_megabytes(count):
        command = [INFER, model, "--device", "cpu", "--workers", "2", *[picture] * count]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        assert child.returncode == 0
        return usage.ru_maxrss / 1024

    # Keeping the extra inputs alone would take 160 MB.
    assert peak_megabytes(300) < peak_megabytes(30) + 40


def test_the_last_batch_runs_at_its_own_size(tmp_path):
    """A place with no photo holds zeros, for which this model's index lies outside its table."""
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["brightest"], axes=[1, 2, 3], keepdims=0),
        helper.make_node("Sub", ["hundred", "brightest"], ["darkness"]),
        helper.make_node("Relu", ["darkness"], ["row"]),
        helper.make_node("Cast", ["row"], ["index"], to=7),
        helper.make_node("Gather", ["table", "index"], ["y"]),
    ]
    weights = {"hundred": np.float32(100), "table": np.float32([[0, 1]])}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": ["n", 3, 8, 8]}, {"y": None}, weights)
    paths = [str(colour_picture(tmp_path / "in" / f"{i}.png", 0)) for i in range(3)]
    lines = infer_json(model, tmp_path / "in", "--batch", 5, "--preset", "yolox", "--output-dir", tmp_path)
    assert best_classes(lines) == [(path, 1) for path in paths]


def test_a_last_batch_whose_outputs_would_change_their_form_is_padded(tmp_path):
    nodes = [helper.make_node("ReduceMax", ["x"], ["y"], keepdims=0)]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": [1, 3, 8, 8]}, {"y": None})
    for i in range(3):
        colour_picture(tmp_path / "in" / f"{i}.png", i)
    infer(model, tmp_path / "in", "--batch", 2, "--preset", "inception", "--output-dir", tmp_path)
    assert np.load(tmp_path / "output_0.npy").tolist() == [1, 1, 1]


def test_asking_a_cpu_engine_for_the_gpus_decoders_only_earns_a_note(tmp_path):
    done = infer(colour_model(tmp_path / "m.onnx"), colour_picture(tmp_path / "a.png", 1), "--decoder", "gpu")
    assert "class 1" in done.stdout and done.stderr == "infer: decoding on the CPU: the engine runs on the CPU\n"
