"""Running the built infer."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CNNRT_BUILD", ROOT / "build")).resolve()
INFER = BUILD / "infer"
CAT = ROOT / "samples" / "cat.jpg"


def infer(*words, status=0, device="cpu"):
    """Checks the exit status, and that no sanitizer spoke, since they also exit with 1."""
    command = [INFER, *(["--device", device] if device else []), *map(str, words)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=False)
    assert done.returncode == status, done.stderr
    assert "Sanitizer" not in done.stderr and "runtime error:" not in done.stderr, done.stderr
    return done


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def infer_json(*words, **options):
    return json_lines(infer(*words, "--json", **options).stdout)


def infer_output(*words, **options):
    """The first raw output."""
    with tempfile.TemporaryDirectory() as folder:
        infer(*words, "--output-dir", folder, **options)
        return np.load(Path(folder, "output_0.npy"))


def refusal(*words):
    """The message of a run that must fail and print no result."""
    done = infer(*words, status=1)
    assert done.stdout == ""
    return done.stderr
