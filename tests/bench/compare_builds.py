#!/usr/bin/env python3
"""Times whole networks under two builds of infer, in turns on one GPU: after a refit, or against a release.

    compare_builds.py before/infer build/infer FOLDER resnet50,vgg16:fp16,fp32:1,64

FOLDER holds each NETWORK.onnx, as networks.py writes them. Each case gets a line of JSON, whose ratio is the second
build's time over the first's. The exit status is 1 if a case fails.
"""

import argparse
import contextlib
import itertools
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from cases import Case, parse_cases

CASES_AT_ONCE = 8  # They load side by side, which takes longer than their timing.


def start(infer: Path, case: Case, args: argparse.Namespace, cleanup: contextlib.ExitStack) -> subprocess.Popen[str]:
    command = [infer, args.folder / f"{case.network}.onnx", "--device", args.device, "--precision", case.precision]
    command += ["--batch", str(case.batch), "--bench", "--pause", "--json", "--runs", str(args.runs)]
    command += ["--kernels", case.kernels] if case.kernels else []
    pipe = subprocess.PIPE
    process = cleanup.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True))
    cleanup.callback(process.kill)
    return process


def compare(cases: list[Case], args: argparse.Namespace) -> Iterator[dict]:
    with contextlib.ExitStack() as cleanup:
        pairs = [[start(infer, case, args, cleanup) for infer in (args.before, args.after)] for case in cases]
        for case, process in [(case, process) for case, pair in zip(cases, pairs, strict=True) for process in pair]:
            if (line := process.stderr.readline().strip()) != "infer: ready":
                sys.exit(f"{case}: {line or 'the benchmark ended early'}")
        for case, pair in zip(cases, pairs, strict=True):
            reports = [process.communicate("\n") for process in pair]
            if any(process.returncode for process in pair):
                sys.exit(f"{case}: {''.join(messages for _, messages in reports).strip()}")
            before, after = (json.loads(report)["device_us"] for report, _ in reports)
            yield {"case": str(case), "ratio": round(after / before, 3), "before_us": before, "after_us": after}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("before", "after", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("cases", nargs="+", type=parse_cases)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    args = parser.parse_args()
    cases = list(itertools.chain(*args.cases))
    for first in range(0, len(cases), CASES_AT_ONCE):
        for row in compare(cases[first : first + CASES_AT_ONCE], args):
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
