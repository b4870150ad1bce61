"""Building and running programs outside the checkout."""

import os
import shutil
import subprocess

from command import ROOT
from tiny_models import colour_model, colour_picture


def run(*command, cwd=None, **environment):
    inherited = {name: value for name, value in os.environ.items() if name not in ("CNNRT_LIBRARY", "PYTHONPATH")}
    settings = inherited | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=settings, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def blue_case(folder):
    """A model, and a picture that it puts in class 2."""
    return colour_model(folder / "m.onnx"), colour_picture(folder / "blue.png", 2)


def check_classifies(program, folder, **environment):
    assert run(program, *blue_case(folder), **environment).startswith("class 2, on ")


def check_cmake_consumer(folder, *settings):
    source = shutil.copytree(ROOT / "tests/package/consumer", folder / "consumer")
    shutil.copy(ROOT / "samples/embed.c", source)
    run("cmake", "-S", source, "-B", folder / "build", *settings)
    run("cmake", "--build", folder / "build", "--parallel", os.cpu_count())
    for program in ("shared", "static"):
        check_classifies(folder / "build" / program, folder)
