#!/usr/bin/env python3
"""Compares infer with ONNX Runtime on whole networks, and prints a line for each model.

    compare_onnxruntime.py build/infer [NETWORK...] --on cpu:fp32,cuda:fp32,cuda:fp16

A network is any torchvision model's name, or zoo_ and the name of a graph in the onnx package. The default is
all those in docs/models.md. A figure is the largest difference over the largest output.
Needs numpy, onnx, onnxruntime, onnxscript, torch and torchvision.
"""

import argparse
import importlib.util
import logging
import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import exports
import numpy as np
import onnxruntime
import torch

TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 8e-2}
LEAST_INFLUENCE = 100 * TOLERANCES["fp32"]


def parse_arguments():
    def listed(convert):
        return lambda text: [convert(word) for word in text.split(",")]

    def setting(text):
        device, precision = text.rsplit(":", 1)
        return device, precision

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("infer", help="the path of the infer program")
    parser.add_argument("networks", nargs="*", default=exports.TORCHVISION + exports.ZOO)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="models at once (default: one a core)")
    parser.add_argument("--on", type=listed(setting), default="cpu:fp32", help="DEVICE:PRECISION,... (cpu:fp32)")
    parser.add_argument("--batches", type=listed(int), default=[1, 2], help="default: 1,2")
    parser.add_argument(
        "--forms", type=listed(str), default=["default", "legacy", "shipped", "random"],
        help="PyTorch's exporters (default, legacy), and zoo graphs as shipped or with random weights",
    )  # fmt: skip
    parser.add_argument("--symbolic-batch", action="store_true", help="export with an open batch, not batch 1")
    parser.add_argument("--keep", type=Path, help="keep the exported models in this folder, and reuse them")
    return parser.parse_args()


def run_onnxruntime(model, batch):
    """Random inputs and their outputs, one sample at a time, since the file may fix the batch."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    (port,) = session.get_inputs()
    x = exports.random_images(batch, port.shape[-1])
    samples = [session.run(None, {port.name: sample[None]}) for sample in x]
    return x, [np.concatenate(parts) for parts in zip(*samples, strict=True)]


def measure_error(command, model, x, expected):
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", x)
        words = [*command, model, "--input", f"{folder}/x.npy", "--output-dir", folder]
        done = subprocess.run(words, capture_output=True, text=True, timeout=600, check=False)
        if done.returncode != 0:
            raise RuntimeError(f"exit {done.returncode}: {done.stderr.strip()}")
        outputs = [np.load(f"{folder}/output_{i}.npy") for i in range(len(expected))]
    if [y.shape for y in outputs] != [y.shape for y in expected]:
        raise RuntimeError(f"shapes {[y.shape for y in outputs]}, not {[y.shape for y in expected]}")
    pairs = zip(outputs, expected, strict=True)
    return np.max([np.abs(got - want).max() / np.abs(want).max() for got, want in pairs])


def compare(args, name, form, settings):
    """Whether the model passed, and its figures."""
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        model = (args.keep or Path(scratch)) / f"{name}-{form}{'-symbolic' * args.symbolic_batch}.onnx"
        if not model.exists():
            exports.export(name, form, args.symbolic_batch, model)
        x, expected = run_onnxruntime(model, max(2, *args.batches))
        influence = min(np.abs(y[0] - y[1]).max() / np.abs(y).max() for y in expected)
        if form != "shipped" and not influence > LEAST_INFLUENCE:
            return False, f"the input moves the output by only {influence:.1e}, so a match would prove little"
        passed, figures = True, []
        for device, precision in settings:
            command = [args.infer, "--device", device, "--precision", precision]
            for batch in args.batches:
                try:
                    error = measure_error(command, model, x[:batch], [y[:batch] for y in expected])
                except RuntimeError as failure:
                    error, outcome = np.inf, str(failure)
                else:
                    outcome = f"{error:.1e}"
                passed &= bool(error <= TOLERANCES[precision])
                figures.append(f"{device} {precision} batch {batch}: {outcome}")
    return passed, "  ".join(figures)


def main():
    args = parse_arguments()
    logging.disable(logging.WARNING)
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
    if "default" in args.forms and not importlib.util.find_spec("onnxscript"):
        print("skipped: the default exporter, which needs onnxscript")
        args.forms.remove("default")

    failures = 0
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("fork")) as pool:
        jobs = {}
        for name in args.networks:
            for form in (form for form in exports.forms_of(name) if form in args.forms):
                # The shipped graphs' sums grow far past the range of fp16.
                settings = [setting for setting in args.on if form != "shipped" or "fp16" not in setting]
                if settings:
                    jobs[pool.submit(compare, args, name, form, settings)] = f"{name:20} {form:8}"
        for job in as_completed(jobs):
            passed, figures = (False, repr(job.exception())[:300]) if job.exception() else job.result()
            failures += not passed
            print(f"{'ok  ' if passed else 'FAIL'} {jobs[job]} {figures}", flush=True)
    print(f"{len(jobs) - failures} passed, {failures} failed")
    return 1 if failures or not jobs else 0


if __name__ == "__main__":
    sys.exit(main())
