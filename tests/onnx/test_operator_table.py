#!/usr/bin/env python3
"""Keeps the operator table of docs/models.md true: it lists just what infer takes, and each row is tested."""

import re
import sys
from pathlib import Path

import onnx
from harness import Graph, parse_arguments, run_infer, run_tests
from test_operators import CASES

PAGE = Path(__file__).resolve().parents[2] / "docs/models.md"


def documented_operators():
    section = PAGE.read_text().split("## Operators")[1].split("\n## ")[0]
    first_cells = re.findall(r"^\|([^|]*)\|", section, re.MULTILINE)
    return {name for cell in first_cells for name in re.findall(r"`(\w+)`", cell)}


def every_row_is_tested():
    tested = {node.op_type for build in CASES.values() for node in build().graph.node}
    return [f"{name} is only in one of the table and the cases" for name in tested ^ documented_operators()]


def all_others_are_refused(args):
    standard = {schema.name for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain}
    others, faults = sorted(standard - documented_operators()), []
    for first in range(0, len(others), 40):  # As many as one message surely holds.
        g, names = Graph(), others[first : first + 40]
        x = g.input(1)
        for name in names:
            g.check(name, x)
        done, _ = run_infer([args.infer, "--device", args.device], g)
        faults += [f"{name} is not in the table, nor refused" for name in names if f" {name} (node" not in done.stderr]
    return faults


def main():
    args = parse_arguments(__doc__)
    return run_tests(args, {"tested": every_row_is_tested, "refused": lambda: all_others_are_refused(args)})


if __name__ == "__main__":
    sys.exit(main())
