#!/usr/bin/env python3
"""Each distinct convolution of some networks, through each of our kernel families and through cuDNN.

    versus_layers.py build/tests/bench_families > layers.jsonl
    versus_layers.py build/tests/bench_families csrnet,dlinknet34:fp16,fp32:1:wgmma,mma --dilated
    versus_layers.py build/tests/bench_families 256x16x16-256k3:fp32:10 2048x65x65-256k3d12:tf32:1

A case is NETWORK:PRECISION:BATCH[:FAMILIES], and the first three may be lists. In place of a network it takes one
layer, as CxHxW-KkSIZE[sSTRIDE][dDILATION][gGROUPS], padded to keep its size. Each layer and family gets a line of
JSON, which draw.py reads. An error is the largest difference from sums in double, over the largest of them, on 510
outputs. The exit status is 1 if one of ours is wrong. Needs torch and torchvision.
"""

import argparse
import itertools
import json
import math
import re
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import networks
import torch
import torch.nn.functional as F
from cases import Case, parse_cases
from cudnn_peer import DTYPES, allow_tf32, layouts, relative_error

DEFAULT_CASES = "resnet50,vgg16,googlenet:fp16,fp32:1,8,64"
ALLOWED_ERROR = {"fp32": 1e-4, "tf32": 5e-3, "fp16": 5e-3, "bf16": 4e-2}
ATTEMPTS = 5
# As in layer_rig.c.
CHECKED_OUTPUTS, CHAIN_US, LONGEST_CHAIN, TIMED_CHAINS = 510, 60, 12, 3


class Layer(NamedTuple):
    input: tuple[int, int, int]
    outputs: int
    size: tuple[int, int]
    stride: tuple[int, int]
    dilation: tuple[int, int]
    padding: tuple[int, int]
    groups: int

    def __str__(self) -> str:
        def part(letter: str, pair: tuple[int, int], usual: tuple[int, int] | None) -> str:
            return "" if pair == usual else letter + "x".join(map(str, dict.fromkeys(pair)))

        same = tuple(size // 2 * dilation for size, dilation in zip(self.size, self.dilation, strict=True))
        return (f"{'x'.join(map(str, self.input))}-{self.outputs}{part('k', self.size, None)}"
                + part("s", self.stride, (1, 1)) + part("d", self.dilation, (1, 1))
                + part("p", self.padding, same) + part("g", (self.groups,) * 2, (1, 1)))


def layers_of(name: str) -> list[Layer]:
    if match := re.fullmatch(r"(\d+)x(\d+)x(\d+)-(\d+)k(\d+)(?:s(\d+))?(?:d(\d+))?(?:g(\d+))?", name):
        c, h, w, k, size, stride, dilation, groups = map(int, match.groups("1"))
        return [Layer((c, h, w), k, *((n, n) for n in (size, stride, dilation, size // 2 * dilation)), groups)]
    return [
        Layer(tuple(shape[1:]), conv.out_channels, conv.kernel_size, conv.stride, conv.dilation, conv.padding,
              conv.groups)
        for conv, shape in networks.calls(name, torch.nn.Conv2d)
    ]


def chain_us(run: Callable[[], torch.Tensor], launches: int) -> float:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for _ in range(launches):
        run()
    graph.capture_end()
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(TIMED_CHAINS)]
    graph.replay()
    torch.cuda._sleep(500_000)  # So that Python has queued every replay before the first starts.
    for start, end in events:
        start.record()
        graph.replay()
        end.record()
    torch.cuda.synchronize()
    return 1e3 * statistics.median(start.elapsed_time(end) for start, end in events)


def launch_us(run: Callable[[], torch.Tensor]) -> float:
    """The difference of two chains leaves out what starting a graph costs."""
    for _ in range(ATTEMPTS):
        single_us = chain_us(run, 1)
        extra = min(math.ceil(CHAIN_US / single_us), LONGEST_CHAIN)
        time_us = (chain_us(run, 2 * extra) - (single_us if extra == 1 else chain_us(run, extra))) / extra
        if 0 < time_us < 1.2 * single_us:  # Otherwise something held up one of the chains.
            return time_us
    sys.exit("cuDNN's times are unsteady: is something else using the GPU?")


def measure_cudnn(layer: Layer, precision: str, batch: int) -> dict:
    """The convolution alone, with no bias or ReLU, which leaves cuDNN the most algorithms to choose from."""
    shape = (layer.outputs, layer.input[0] // layer.groups, *layer.size)
    images = torch.empty(batch, *layer.input, device="cuda").uniform_(-1, 1).relu_().to(DTYPES[precision])
    weights = torch.empty(shape, device="cuda").uniform_(-0.1, 0.1)
    settings = (None, layer.stride, layer.padding, layer.dilation, layer.groups)
    with torch.backends.cudnn.flags(enabled=False):
        exact = F.conv2d(images[-1:].double(), weights.double(), *settings).flatten()
    sample = torch.randint(len(exact), (CHECKED_OUTPUTS,), device="cuda")
    allow_tf32(precision == "tf32")
    torch.backends.cudnn.benchmark = True
    rows = []
    for layout, memory_format in layouts(precision).items():
        x, w = (t.to(DTYPES[precision], memory_format=memory_format) for t in (images, weights))

        def run(x: torch.Tensor = x, w: torch.Tensor = w) -> torch.Tensor:
            return F.conv2d(x, w, *settings)

        run()  # cuDNN times its algorithms.
        torch.cuda.reset_peak_memory_stats()
        output = run()
        workspace_bytes = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
        error = relative_error(output[-1].flatten()[sample], exact[sample])
        rows.append({"family": "cudnn", "config": layout, "us": round(launch_us(run), 2),
                     "workspace_bytes": workspace_bytes, "error": float(f"{error:.2g}")})
    return min(rows, key=lambda row: row["us"])


def measure_ours(bench: subprocess.Popen[str], layer: Layer, case: Case) -> list[dict]:
    numbers = (*layer.input, layer.outputs, *layer.size, *layer.stride, *layer.dilation, *layer.padding, layer.groups)
    print(case.precision, case.batch, *numbers, case.kernels, file=bench.stdin, flush=True)
    answer = bench.stdout.readline()
    if not answer.endswith("\n"):
        sys.exit(f"bench_families failed on {layer} in {case}")
    return json.loads(answer)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bench_families", type=Path)
    parser.add_argument("cases", nargs="*", type=parse_cases, default=[parse_cases(DEFAULT_CASES)],
                        help=f"default: {DEFAULT_CASES}")
    parser.add_argument("--dilated", action="store_true", help="only layers with a dilation above 1")
    parser.add_argument("--only", choices=["cnnrt", "cudnn"], help="measure one side. draw.py joins several files")
    return parser.parse_intermixed_args()


def main() -> int:
    args = parse_arguments()
    cases = list(itertools.chain(*args.cases))
    layers = {name: layers_of(name) for name in {case.network for case in cases}}
    jobs = dict.fromkeys(
        (layer, case._replace(network=""))
        for case in cases
        for layer in layers[case.network]
        if not args.dilated or max(layer.dilation) > 1
    )
    wrong = 0
    pipe = subprocess.PIPE
    with (
        subprocess.Popen([args.bench_families.resolve()], stdin=pipe, stdout=pipe, text=True) as bench,
        torch.cuda.stream(torch.cuda.Stream()),
    ):
        for layer, case in jobs:
            rows = [] if args.only == "cudnn" else measure_ours(bench, layer, case)
            rows += [] if args.only == "cnnrt" else [measure_cudnn(layer, case.precision, case.batch)]
            pixels = math.prod((n + 2 * pad - (size - 1) * dilation - 1) // stride + 1
                               for n, size, stride, dilation, pad in zip(layer.input[1:], *layer[2:6], strict=True))
            products = pixels * layer.outputs * layer.input[0] // layer.groups * math.prod(layer.size)
            for row in rows:
                right = row["error"] <= ALLOWED_ERROR[case.precision]
                wrong += not right and row["family"] != "cudnn"
                print(json.dumps({"layer": str(layer), "precision": case.precision, "batch": case.batch, **row,
                                  "right": right, "filter": "x".join(map(str, layer.size)),
                                  "flops": 2 * case.batch * products, "gpu": torch.cuda.get_device_name()}), flush=True)
    return 1 if wrong or bench.returncode else 0


if __name__ == "__main__":
    sys.exit(main())
