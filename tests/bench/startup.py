#!/usr/bin/env python3
"""How long a classifier takes to give its first result, and to get ready for a new input shape.

    CNNRT_LIBRARY=build/lib/libcnnrt.so PYTHONPATH=runtime/python tests/bench/startup.py build/infer MODEL.onnx

Prints a line of JSON for each precision. first_result_ms is the median life of an infer process that classifies a
photo, with the model in the disk cache. The new shapes are other batch sizes, and other image sizes if the model
leaves those open. Each time is the median creation of a model's second engine, after one at batch 1 or at batch 64.
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

import cnnrt

CAT = Path(__file__).resolve().parents[2] / "samples" / "cat.jpg"
REPEATS = 3
FIRST_BATCHES = (1, 64)
BATCHES = [(batch, 3, 224, 224) for batch in (1, 2, 3, 8, 16, 32, 64)]
OTHER_SIZES = [(1, 3, 160, 160), (1, 3, 300, 451), (1, 3, 720, 1280)]

Shape = tuple[int, int, int, int]


def first_result_ms(args: argparse.Namespace, precision: str) -> float:
    start = time.perf_counter()
    command = [args.infer, args.model, CAT, "--device", args.device, "--precision", precision]
    subprocess.run(command, check=True, capture_output=True)
    return 1e3 * (time.perf_counter() - start)


def second_engine_ms(args: argparse.Namespace, precision: str, first: Shape, second: Shape) -> float:
    """Of a fresh model, which holds no packings but the first engine's."""
    model = cnnrt.Model(args.model)
    (port,) = model.inputs
    engines = [cnnrt.Engine(model, device=args.device, precision=precision, shapes={port.name: first})]
    start = time.perf_counter()
    engines.append(cnnrt.Engine(model, device=args.device, precision=precision, shapes={port.name: second}))
    return 1e3 * (time.perf_counter() - start)


def new_shapes_ms(args: argparse.Namespace, precision: str, first: Shape) -> dict[str, float]:
    (port,) = cnnrt.Model(args.model).inputs
    return {
        "x".join(map(str, shape)): round(
            statistics.median(second_engine_ms(args, precision, first, shape) for _ in range(REPEATS)), 1
        )
        for shape in [*BATCHES, *(OTHER_SIZES if port.shape[-1] < 0 else [])]
        if shape != first
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("infer")
    parser.add_argument("model")
    parser.add_argument("--precisions", default="fp32,fp16")
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    # Before this process holds a CUDA context, which would keep the driver awake for the others.
    first = {
        precision: statistics.median(first_result_ms(args, precision) for _ in range(REPEATS))
        for precision in args.precisions.split(",")
    }
    for precision, first_ms in first.items():
        shapes = {
            f"after_batch_{batch}": new_shapes_ms(args, precision, (batch, 3, 224, 224)) for batch in FIRST_BATCHES
        }
        print(json.dumps({"precision": precision, "first_result_ms": round(first_ms), "new_shape_ms": shapes}))


if __name__ == "__main__":
    main()
