"""Threads share the packing of weights and the kernels, and change no bit."""

import numpy as np
from command import infer_output
from onnx import helper
from tiny_models import save_model

CHANNELS = 512  # A megabyte a filter, which earns a thread.


def test_any_count_of_threads_gives_the_same_bits(tmp_path):
    random = np.random.default_rng(0)
    filters = {name: random.normal(0, CHANNELS**-0.5, (CHANNELS, CHANNELS, 1, 1)).astype(np.float32) for name in "abcd"}
    order = "abacdb"  # A filter that is used twice is packed once.
    nodes = [helper.make_node("Conv", [f"x{i}", name], [f"x{i + 1}"]) for i, name in enumerate(order)]
    model = save_model(tmp_path / "m.onnx", nodes, {"x0": [1, CHANNELS, 4, 4]}, {f"x{len(order)}": None}, filters)
    expected = random.standard_normal((1, CHANNELS, 4, 4), np.float32)
    np.save(tmp_path / "x.npy", expected)
    for name in order:
        expected = np.einsum("kc,nchw->nkhw", filters[name][..., 0, 0].astype(np.float64), expected)

    alone, shared = (infer_output(model, "--input", tmp_path / "x.npy", "--threads", count) for count in (1, 5))
    np.testing.assert_array_equal(shared, alone)
    np.testing.assert_allclose(alone, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
