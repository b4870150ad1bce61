#!/usr/bin/env python3
"""fp16 ends at 65504. Sums, squares and positions past it must be right, and any other overflow must be seen."""

import argparse
import functools
import sys
from collections.abc import Callable

import numpy as np
from harness import Graph, difference, parse_arguments, require_device, run_infer, run_tests
from onnx import TensorProto
from test_operators import expected_outputs

Layer = Callable[[Graph, str], str]


def mixed(g: Graph, x: str, scale: float) -> str:
    """A 1x1 convolution that scales each of 8 channels."""
    return str(g.op("Conv", x, np.float32(scale) * np.eye(8, dtype=np.float32)[..., None, None]))


def over(g: Graph, x: str, divisor: str) -> str:
    return str(g.op("Div", x, divisor))


def root_mean(g: Graph, squares: str) -> str:
    return str(g.op("Sqrt", g.op("Add", g.op("ReduceMean", squares, [1]), 1e-6)))


def masked(g: Graph, x: str, fill: float) -> str:
    return str(g.op("Where", np.arange(48) % 3 == 0, fill, g.op("Mul", x, 0.001)))


def shuffled(g: Graph, first: str, second: str) -> str:
    """ShuffleNet's shuffle of two maps."""
    halves = g.op("Reshape", g.op("Concat", first, second, axis=1), [1, 2, 8, 48, 48])
    return str(g.op("Reshape", g.op("Transpose", halves, perm=[0, 2, 1, 3, 4]), [1, 16, 48, 48]))


def small_squares(g: Graph, x: str) -> str:
    """They would be kept in fp32, though they fit."""
    return str(g.op("Pow", mixed(g, x, 0.01), 2.0))


# Each gets a 1x8x48x48 map of numbers from 200 to 900.
RIGHT: dict[str, Layer] = {
    "share of the sum": lambda g, x: over(g, x, g.op("ReduceSum", x, [2, 3])),
    "times the sum's reciprocal": lambda g, x: g.op("Mul", x, g.op("Reciprocal", g.op("ReduceL1", x, [2, 3]))),
    "root mean square": lambda g, x: mixed(g, over(g, x, root_mean(g, g.op("Mul", x, x))), 1),
    "the same by Pow": lambda g, x: over(g, x, root_mean(g, g.op("Pow", x, 2.0))),
    "length": lambda g, x: over(g, x, g.op("ReduceL2", x)),
    "normalisation": lambda g, x: g.op("LpNormalization", x, axis=1),
    "dot product": lambda g, x: g.op("ReduceSum", g.op("Mul", x, g.op("Add", x, 1.0)), [1]),
    "generalised mean": lambda g, x: g.op("Pow", g.op("GlobalAveragePool", g.op("Pow", x, 3.0)), 1 / 3),
    "pooled squares": lambda g, x: g.op("Sqrt", g.op("AveragePool", g.op("Mul", x, x), kernel_shape=[2, 2])),
    "running sum": lambda g, x: g.op("CumSum", g.op("Flatten", x), 1),
    "sigmoid spelt out": lambda g, x: g.op("Reciprocal", g.op("Add", g.op("Exp", g.op("Mul", x, 0.02)), 1.0)),
    "a cube in a tanh": lambda g, x: g.op("Tanh", g.op("Mul", g.op("Pow", x, 3.0), 1e-9)),
    "a mask of infinities": lambda g, x: g.op("Softmax", masked(g, x, -np.inf)),
    "a mask of large numbers": lambda g, x: g.op("Softmax", masked(g, x, -1e9)),
    "a sigmoid of a mask": lambda g, x: g.op("Sigmoid", masked(g, x, np.inf)),
    "a tanh of a masked sum": lambda g, x: g.op("Tanh", g.op("Add", mixed(g, x, -0.001), masked(g, x, -np.inf))),
    "squares shuffled with a map": lambda g, x: g.op("Sqrt", shuffled(g, g.op("Mul", x, x), x)),
    "a map shuffled with squares": lambda g, x: g.op("Sqrt", shuffled(g, x, g.op("Mul", x, x))),
    "shuffled squares in a convolution": lambda g, x: g.op(
        "Conv", shuffled(g, small_squares(g, x), small_squares(g, x)), g.weight(8, 16, 1, 1)
    ),
    "two filters for each square": lambda g, x: g.op("Conv", small_squares(g, x), g.weight(16, 1, 3, 3), group=8),
    "two filters for each mean": lambda g, x: g.op(
        "Conv", g.op("GlobalAveragePool", x), g.weight(16, 1, 1, 1), group=8
    ),
    "a bounded chain": lambda g, x: g.op("Clip", mixed(g, g.op("Clip", mixed(g, x, 0.01), 0.0, 6.0), 0.5), 0.0, 6.0),
}

# Each gets a map that should hold numbers near 1, and one that has overflowed on its way there.
HIDDEN: dict[str, Layer] = {
    **{name: lambda g, x, name=name: g.op(name, x) for name in ("Sigmoid", "Tanh", "HardSigmoid", "Erf", "Softsign")},  # type: ignore[misc]
    "Reciprocal": lambda g, x: g.op("Reciprocal", x),
    "a divisor's sum": lambda g, x: over(g, g.input(5), g.op("ReduceSum", x)),
    "a negative power": lambda g, x: g.op("Pow", x, -0.5),
    "a clip": lambda g, x: g.op("Clip", x, 0.0, 6.0),
    "a clip in a convolution": lambda g, x: g.op("Clip", g.op("Conv", x, g.weight(8, 1, 1, 1), group=8), 0.0, 6.0),
    "a minimum": lambda g, x: g.op("Min", x, g.input(48, low=5, high=6)),
    "a softmax": lambda g, x: g.op("Softmax", g.op("Neg", x)),
    "a comparison": lambda g, x: g.op("Cast", g.op("Greater", x, 3.0), to=TensorProto.FLOAT),
    "a cast": lambda g, x: g.op("Cast", g.op("Cast", x, to=TensorProto.UINT8), to=TensorProto.FLOAT),
    "ArgMax": lambda g, x: g.op("Cast", g.op("ArgMax", x, axis=3), to=TensorProto.FLOAT),
    "TopK": lambda g, x: g.op("Cast", g.op("TopK", x, [2], outputs=2)[1], to=TensorProto.FLOAT),
}


def fp16(args: argparse.Namespace) -> list[str]:
    return [args.infer, "--device", args.device, "--precision", "fp16"]


def check_right(args: argparse.Namespace, layer: Layer) -> list[str]:
    g = Graph(18)
    g.output(layer(g, mixed(g, g.input(1, 8, 48, 48, low=2, high=9), 100)))
    done, outputs = run_infer(fp16(args), g)
    fault = done.stderr.strip() if done.returncode else difference(outputs[0], expected_outputs(g)[0], 1e-2)
    return [fault] if fault else []


def check_seen(args: argparse.Namespace, layer: Layer, height: int) -> list[str]:
    faults = []
    for peak in (1, 2):  # The first fits, so nothing may be reported.
        g = Graph(18)
        data = g.random(1, 8, height, 48, low=0.5, high=1)
        data[0, 3, 2, 5] = peak
        # Depthwise, so that the infinity meets no zero, which would make it a NaN.
        scales = [np.full((8, 1, 1, 1), scale, np.float32) for scale in (50000, 1 / 10000)]
        x = g.op("Conv", g.op("Relu", g.op("Conv", g.feed(data), scales[0], group=8)), scales[1], group=8)
        g.output(layer(g, x))
        done, _ = run_infer(fp16(args), g)
        if (done.returncode, "overflows fp16" in done.stderr) != ((0, False) if peak == 1 else (1, True)):
            faults.append(f"with a peak of {peak}, exit {done.returncode}: {done.stderr.strip()}")
    return faults


def layers_that_hide_nothing_get_no_check(args: argparse.Namespace) -> list[str]:
    g = Graph(18)
    x = g.input(1, 8, 6, 6)
    for _ in range(3):
        x = mixed(g, g.op("Clip", mixed(g, x, 3), 0.0, 6.0), 2)
    g.output(x)
    y = mixed(g, g.input(1, 8, 6, 6), 3)
    length = g.op("Expand", g.op("Clip", g.op("ReduceL2", y, [1]), 1e-12), [1, 8, 6, 6])
    g.output(over(g, y, length))
    g.feeds.clear()
    done, _ = run_infer([*fp16(args), "--plan"], g, writes_outputs=False)
    return [] if done.returncode == 0 and " cast " not in done.stdout else [done.stdout + done.stderr]


def main() -> int:
    args = parse_arguments(__doc__)
    require_device(args)
    tests = {name: functools.partial(check_right, args, layer) for name, layer in RIGHT.items()}
    tests |= {f"hidden by {name}": functools.partial(check_seen, args, layer, 4) for name, layer in HIDDEN.items()}
    tests["hidden in a large map"] = functools.partial(check_seen, args, HIDDEN["a clip"], 200)
    tests["no needless check"] = functools.partial(layers_that_hide_nothing_get_no_check, args)
    return int(run_tests(args, tests))


if __name__ == "__main__":
    sys.exit(main())
