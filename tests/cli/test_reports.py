"""--bench, --profile and --plan report the right fields, and figures that agree with each other."""

import json
import subprocess
from itertools import pairwise

import numpy as np
import pytest
from command import INFER, infer, infer_json
from onnx import helper
from tiny_models import save_model

CONV_FLOPS = 2 * 8 * 3 * 3 * 3 * 32 * 32


@pytest.fixture
def model(tmp_path):
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["maps"], "stem", pads=[1] * 4),
        helper.make_node("MaxPool", ["maps"], ["y"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
    ]
    weights = {"w": np.ones((8, 3, 3, 3), np.float32)}
    return save_model(tmp_path / "m.onnx", nodes, {"x": ["n", 3, "h", "w"]}, {"y": None}, weights)


def test_bench(model):
    (line,) = infer_json(model, "--bench", "--shape", "1x3x32x32", "--batch", "4", "--runs", "7")
    assert (line["batch"], line["runs"], line["precision"]) == (4, 7, "fp32")
    assert 0 < line["device_us"] <= line["device_p99_us"]
    assert min(line["host_us"], line["host_pageable_us"], line["load_ms"]) > 0
    assert line["images_per_s"] == pytest.approx(4e6 / line["device_us"], rel=1e-5)
    assert line["device_bytes"] == line["arena_bytes"] + line["weight_bytes"] + line["io_bytes"] > 0
    assert "over 3 runs" in infer(model, "--bench", "--shape", "1x3x32x32", "--runs", "3").stdout


def test_a_paused_bench_waits_for_a_line(model):
    command = [INFER, model, "--device", "cpu", "--bench", "--pause", "--shape", "1x3x8x8", "--runs", "1", "--json"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as bench:
        assert bench.stderr.readline() == "infer: ready\n"
        with pytest.raises(subprocess.TimeoutExpired):
            bench.wait(1)
        assert json.loads(bench.communicate("\n")[0])["runs"] == 1


def test_plan(model):
    *steps, total = infer_json(model, "--plan", "--shape", "x=2x3x32x32")
    assert [step["step"] for step in steps] == list(range(total["steps"]))
    (stem,) = [step for step in steps if step["work"].startswith("conv")]
    assert (stem["name"], stem["flops"]) == ("stem", 2 * CONV_FLOPS)
    printed = infer(model, "--plan", "--shape", "2x3x32x32").stdout
    assert all(step["kernel"] in printed and step["work"] in printed for step in steps) and "arena" in printed


def test_profile_and_trace(tmp_path, model):
    *steps, total = infer_json(model, "--profile", "--shape", "1x3x32x32", "--trace", tmp_path / "trace.json")
    times = [step["us"] for step in steps]
    assert times == sorted(times, reverse=True) and sum(times) == pytest.approx(total["us"], rel=1e-5)
    assert steps[0]["tflop_per_s"] == pytest.approx(1e-6 * steps[0]["flops"] / times[0], rel=1e-5)

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["args"] for event in events] == sorted(steps, key=lambda step: step["step"])
    assert all(event["ph"] == "X" for event in events)
    assert all(before["ts"] + before["dur"] == after["ts"] for before, after in pairwise(events))
    assert events[-1]["ts"] + events[-1]["dur"] == pytest.approx(total["us"], abs=1)
