#!/usr/bin/env python3
"""How long a classifier takes to give its first result, and to get ready for a new input shape.

    CNNRT_LIBRARY=build/lib/libcnnrt.so PYTHONPATH=runtime/python tests/bench/startup.py build/infer MODEL.onnx

Prints a line of JSON for each precision. first_result_ms is the median life of an infer process that classifies a
photo, with the model in the disk cache. new_shape_ms is the creation of each further engine after one at 1x3x224x224:
at other batch sizes, and at other image sizes if the model leaves those open.
"""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

import cnnrt

CAT = Path(__file__).resolve().parents[2] / "samples" / "cat.jpg"
PROCESSES = 3
OTHER_BATCHES = [(batch, 3, 224, 224) for batch in (2, 3, 8, 32, 64)]
OTHER_SIZES = [(1, 3, 160, 160), (1, 3, 300, 451), (1, 3, 720, 1280)]


def first_result_ms(args: argparse.Namespace, precision: str) -> float:
    start = time.perf_counter()
    command = [args.infer, args.model, CAT, "--device", args.device, "--precision", precision]
    subprocess.run(command, check=True, capture_output=True)
    return 1e3 * (time.perf_counter() - start)


def new_shapes_ms(args: argparse.Namespace, precision: str) -> dict[str, float]:
    model = cnnrt.Model(args.model)
    (port,) = model.inputs
    engines, times = [], {}
    for shape in [(1, 3, 224, 224), *OTHER_BATCHES, *(OTHER_SIZES if port.shape[-1] < 0 else [])]:
        start = time.perf_counter()
        engines.append(cnnrt.Engine(model, device=args.device, precision=precision, shapes={port.name: shape}))
        if len(engines) > 1:
            times["x".join(map(str, shape))] = round(1e3 * (time.perf_counter() - start), 1)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("infer")
    parser.add_argument("model")
    parser.add_argument("--precisions", default="fp32,fp16")
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    # Before this process holds a CUDA context, which would keep the driver awake for the others.
    first = {
        precision: statistics.median(first_result_ms(args, precision) for _ in range(PROCESSES))
        for precision in args.precisions.split(",")
    }
    for precision, first_ms in first.items():
        shapes = new_shapes_ms(args, precision)
        print(json.dumps({"precision": precision, "first_result_ms": round(first_ms), "new_shape_ms": shapes}))


if __name__ == "__main__":
    main()
