#!/usr/bin/env python3
"""Whole quantised graphs: random ones against ONNX Runtime, and what the plans of the usual blocks hold.

The random graphs' scales are powers of two, so their arithmetic is exact, and every code must be ONNX Runtime's.
"""

import functools
import json
import re
import sys

import numpy as np
from cases_quantised import ZERO_POINTS, steps, weights
from harness import Graph, difference, parse_arguments, require_device, run_infer, run_tests
from test_operators import expected_outputs

SEEDS, BLOCKS_IN_A_MODEL = 24, 5  # A process takes long to start on a GPU.


def pick(g, options):
    return options[g.rng.integers(len(options))]


def rounded(g, x, scale=1 / 16, zero=ZERO_POINTS[0]):
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale, zero), scale, zero)


def stored_filter(g, *shape, form="by channel"):
    """In one of the ways that quantisers write it."""
    exponent = -6 - int(np.log2(np.prod(shape[1:]))) // 2
    scale = np.float32(2.0**exponent) if form == "by tensor" else steps(g, shape[0], exponent)
    integers, zero = weights(g, *shape), np.zeros(np.shape(scale), np.int8)
    if form == "floats":
        real = integers * scale.reshape(-1, *[1] * (len(shape) - 1))
        return g.op("DequantizeLinear", g.op("QuantizeLinear", real, scale, zero, axis=0), scale, zero, axis=0)
    if form in ("unsigned", "lopsided"):
        integers, zero = np.uint8(np.int16(integers) + 128), np.uint8(zero) + np.uint8(128 if form == "unsigned" else 9)
    return g.op("DequantizeLinear", integers, scale, zero, axis=0)


def conv(g, x, channels, k, side=3, groups=1, form="by channel", **attributes):
    filters = stored_filter(g, k, channels // groups, side, side, form=form)
    bias = g.op("DequantizeLinear", weights(g, k, dtype=np.int32), 1 / 128)
    return g.op("Conv", x, filters, bias, group=groups, pads=[side // 2] * 4, **attributes)


class RandomBlock:
    """Maps of one size, some quantised and some not, which later nodes read at random."""

    def __init__(self, g):
        self.g, self.size = g, (pick(g, (1, 2)), pick(g, (4, 8)), pick(g, (6, 10)))
        n, h, w = self.size
        channels = pick(g, (3, 16, 40))
        self.maps = [(self.quantised(g.feed(np.float32(weights(g, n, channels, h, w) / 32))), channels)]

    def quantised(self, x):
        return rounded(self.g, x, pick(self.g, (1 / 8, 1 / 16, 1 / 16, 1 / 32)), pick(self.g, ZERO_POINTS))

    def maybe_quantised(self, x):
        return self.quantised(x) if self.g.rng.random() < 0.7 else x

    def layer(self, x, channels, k):
        g = self.g
        groups = pick(g, [1, 1, 1] + [count for count in (2, channels) if channels % count == k % count == 0])
        form = pick(g, ("by channel", "by channel", "by tensor", "floats", "unsigned", "lopsided"))
        if not x.startswith("dequantize") or g.rng.random() < 0.2:  # Real numbers have too many bits to stay exact.
            x = self.quantised(x)
        return conv(g, x, channels, k, pick(g, (1, 3, 3, 5)), groups, form)

    def grow(self):
        g, (n, h, w) = self.g, self.size
        x, channels = self.maps[-1] if g.rng.random() < 0.6 else pick(g, self.maps)
        other, other_channels = pick(g, self.maps)
        kind = pick(g, ("conv", "residual") * 2 + ("pool", "halve", "double", "concat", "slice", "shuffle", "gate"))
        if kind == "conv":
            k = pick(g, (channels, 7, 16, 48, 80))
            x, channels = self.layer(x, channels, k), k
        elif kind == "residual":
            x = g.op("Add", self.maybe_quantised(self.layer(x, channels, other_channels)), other)
            channels = other_channels
        elif kind == "pool":
            x = g.op("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
        elif kind == "halve":
            x = self.maybe_quantised(self.layer(x, channels, channels))
            x = self.maybe_quantised(g.op(pick(g, ("MaxPool", "AveragePool")), x, kernel_shape=[2, 2], strides=[2, 2]))
            x = self.quantised(g.op("Resize", x, "", [1.0, 1.0, 2.0, 2.0], mode=pick(g, ("nearest", "linear"))))
        elif kind == "double":
            x = self.quantised(g.op("Resize", x, "", [1.0, 1.0, 2.0, 2.0], mode="nearest"))
            x = g.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        elif kind == "concat" and channels + other_channels < 130:
            x, channels = g.op("Concat", x, other, axis=1), channels + other_channels
        elif kind == "slice" and channels > 16:
            start = pick(g, (0, 5, 16))
            x, channels = g.op("Slice", x, [start], [channels], [1]), channels - start
        elif kind == "shuffle" and channels % 2 == 0:
            x = self.maybe_quantised(g.op("Reshape", x, [n, 2, channels // 2, h, w]))
            x = g.op("Reshape", g.op("Transpose", x, perm=[0, 2, 1, 3, 4]), [n, channels, h, w])
        elif kind == "gate":
            x = self.quantised(x)
            x = self.quantised(g.op("Mul", x, self.quantised(g.op("GlobalMaxPool", x))))
        if g.rng.random() < 0.4:
            x = pick(g, (lambda: g.op("Relu", x), lambda: g.op("LeakyRelu", self.quantised(x), alpha=0.25)))()
        self.maps.append((self.maybe_quantised(x), channels))

    def finish(self):
        g, (x, channels) = self.g, self.maps[-1]
        g.check("Identity", x)
        g.check("Identity", pick(g, self.maps)[0])
        rows = self.quantised(g.op("Flatten", self.maybe_quantised(x)))
        matrix = stored_filter(g, pick(g, (10, 32)), channels * self.size[1] * self.size[2])
        g.check("Identity", self.maybe_quantised(g.op("Gemm", rows, matrix, transB=1)))


def random_graph_is_exact(args, seed):
    g = Graph(13)
    g.rng = np.random.default_rng(seed)
    for _ in range(BLOCKS_IN_A_MODEL):
        block = RandomBlock(g)
        for _ in range(g.rng.integers(1, 7)):
            block.grow()
        block.finish()
    done, outputs = run_infer([args.infer, "--device", args.device], g)
    if done.returncode != 0:
        return [f"exit {done.returncode}: {done.stderr.strip()}"]
    pairs = zip(g.graph.output, outputs, expected_outputs(g), strict=True)
    return [f"{port.name}: {fault}" for port, got, want in pairs if (fault := difference(got, want, 0))]


def bottleneck(g):
    x = rounded(g, conv(g, rounded(g, g.input(8, 3, 224, 224), zero=np.int8(5)), 3, 64, 7, strides=[2, 2]))
    x = rounded(g, g.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4))
    y = rounded(g, conv(g, rounded(g, conv(g, x, 64, 64)), 64, 64, 1), 1 / 8, np.int8(11))
    y = rounded(g, g.op("GlobalAveragePool", rounded(g, g.op("Add", y, x))), 1 / 64)
    y = g.op("Gemm", rounded(g, g.op("Flatten", y), 1 / 64), stored_filter(g, 1000, 64), transB=1)
    g.output(rounded(g, y))


def strided_shortcut(g):
    x = rounded(g, g.op("Transpose", g.input(8, 32, 32, 64), perm=[0, 3, 1, 2]))
    y = rounded(g, conv(g, rounded(g, conv(g, x, 64, 64, strides=[2, 2])), 64, 128, 1))
    shortcut = rounded(g, conv(g, x, 64, 128, 1, strides=[2, 2]))
    g.check("Transpose", rounded(g, g.op("Add", y, shortcut)), perm=[0, 2, 3, 1])


def detector_block(g):
    def layer(x, channels, side):
        y = rounded(g, conv(g, rounded(g, x, zero=np.int8(-120)), channels, 64, side), zero=np.int8(3))
        return g.op("Mul", y, g.op("Sigmoid", y))

    x = g.op("Transpose", g.input(8, 32, 32, 64), perm=[0, 3, 1, 2])
    y = layer(g.op("Concat", layer(x, 64, 3), layer(x, 64, 1), axis=1), 128, 1)
    g.check("Transpose", y, perm=[0, 2, 3, 1])


def upsampled_and_kept(g):
    x = g.op("Relu", g.op("Transpose", g.input(8, 16, 16, 64), perm=[0, 3, 1, 2]))
    larger = g.op("Resize", x, "", [1.0, 1.0, 2.0, 2.0], mode="nearest")
    g.output(rounded(g, larger))
    g.check("Sigmoid", x)


def layers_in_floats(g):
    x = rounded(g, g.input(1, 8, 4, 4))
    g.output(conv(g, x, 8, 8, form="lopsided"))
    g.check("Conv", x, g.weight(8, 8, 3, 3))
    g.output(conv(g, g.input(1, 8, 4, 4), 8, 8))
    g.check("ConvTranspose", x, stored_filter(g, 8, 8, 2, 2))
    g.check("Conv", x, g.op("DequantizeLinear", weights(g, 8, 8, 3, 3), steps(g, 8, -7), axis=1))
    g.check("MatMul", x, x)
    g.check("AveragePool", x, kernel_shape=[2, 2])
    g.check("Softmax", x)


def plan_of(args, fill, *words):
    g = Graph(13)
    fill(g)
    done, _ = run_infer([args.infer, "--plan", "--json", "--precision", "fp16", *words], g, writes_outputs=False)
    return [line for line in map(json.loads, done.stdout.splitlines()) if "step" in line], done.stderr


def plans_for_an_h100(args):
    faults, tiled = [], "wgmma|stationary"
    for fill, wanted in (
        (bottleneck, [("stem", "f32>q8", "+convert +max_pool"), (tiled, "q8>q8", ""),
                      (tiled, "q8,q8>q8", "+round +residual"), ("reduce", "q8>q8", ""), ("", "q8>f32", "+round")]),
        (strided_shortcut, [("", "f32>q8", ""), (tiled, "q8>q8", ""), (tiled, "q8>q8", "32 -> 8x128x16x16"),
                            (tiled, "q8,q8>q8", "+round +residual"), ("", "q8>f32", "")]),
        (detector_block, [("elementwise", "f32>q8", ""), (tiled, "q8>q8", "+round silu"),
                          (tiled, "q8>q8", "+round silu"), (tiled, "q8>f16", "+round silu"), ("", "f16>f32", "")]),
        (upsampled_and_kept, [("", "f32>f16", "relu"), ("", "f16>f32", "sigmoid"), ("", "f16>q8", ""),
                              ("resize", "q8>q8", ""), ("", "q8>f32", "")]),
    ):  # fmt: skip
        found, message = plan_of(args, fill, "--card", "h100", "--kernels", "stem,wgmma")
        if "without CUDA" in message:
            return []
        matches = len(found) == len(wanted) and all(
            re.search(kernel, step["kernel"]) and step["types"] == types and step["work"].endswith(end)
            for step, (kernel, types, end) in zip(found, wanted, strict=False)
        )
        if not matches:
            faults.append(f"{fill.__name__}: {message}{[(s['kernel'], s['types'], s['work']) for s in found]}")
    return faults


def plan_says_why_in_floats(args):
    found, message = plan_of(args, layers_in_floats, "--device", "cpu")
    reasons = [step["float_reason"] for step in found if "float_reason" in step]
    wanted = ("are not int8", "weights are not quantised", "no single constant scale", "transposed",
              "not by output channel", "two activations", "result is not quantised", "no 8-bit kernel")  # fmt: skip
    missing = [words for words in wanted if not any(words in reason for reason in reasons)]
    return [f"{message}{reasons} lack {missing}"] * bool(missing or len(reasons) != len(wanted))


def samples_stay_apart(args):
    """A scale that a run computes must be each sample's own."""
    g = Graph(13)
    x = g.feed(np.float32(g.random(3, 4, 5, 5) * [[[[1]]], [[[9]]], [[[0.1]]]]), [1, 4, 5, 5])
    y, scale, zero = g.op("DynamicQuantizeLinear", x, outputs=3)
    sums = g.op("ConvInteger", y, weights(g, 2, 4, 3, 3, dtype=np.uint8, low=0), zero, np.uint8(60), pads=[1] * 4)
    g.check("Mul", g.op("Cast", sums, to=1), scale)
    g.output(rounded(g, conv(g, rounded(g, x), 4, 8)))
    g.one_sample_at_a_time = True
    done, outputs = run_infer([args.infer, "--device", args.device], g)
    pairs = zip(outputs, expected_outputs(g), strict=True) if outputs else ()
    return [fault for got, want in pairs if (fault := difference(got, want, 1e-6))] + [done.stderr] * (not outputs)


def main():
    args = parse_arguments(__doc__)
    require_device(args)
    tests = {f"seed {seed}": functools.partial(random_graph_is_exact, args, seed) for seed in range(SEEDS)}
    for test in (plans_for_an_h100, plan_says_why_in_floats, samples_stay_apart):
        tests[test.__name__] = functools.partial(test, args)
    return run_tests(args, tests)


if __name__ == "__main__":
    sys.exit(main())
