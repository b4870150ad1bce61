#!/usr/bin/env python3
"""Gives infer broken and unsupported models. Each must end in exit 1 and a message that names the cause."""

import functools
import re
import sys

from harness import Graph, parse_arguments, run_infer, run_tests
from refusals_files import REFUSALS as FILE_REFUSALS
from refusals_nodes import REFUSALS as NODE_REFUSALS


def check_refusal(args, pattern, spoil):
    g = Graph(18)
    result = spoil(g, g.input(1, 4, 6, 6))
    if not g.graph.output:
        g.output(result if isinstance(result, str) else g.op("Relu", "x0"))
    done, _ = run_infer([args.infer, "--device", args.device], g)
    message = done.stderr.rstrip("\n")
    names_file = message.count("model.onnx") == 1
    if done.returncode == 1 and re.search(pattern, message) and names_file and message.isprintable():
        return []
    return [f"exit {done.returncode}: {message!r}"]


def main():
    args = parse_arguments(__doc__)
    tests = {
        f"{index} /{pattern}/": functools.partial(check_refusal, args, pattern, spoil)
        for index, (pattern, spoil) in enumerate(NODE_REFUSALS + FILE_REFUSALS)
    }
    return run_tests(args, tests)


if __name__ == "__main__":
    sys.exit(main())
