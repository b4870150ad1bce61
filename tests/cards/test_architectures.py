"""Which GPUs a build has code for."""

import json
import re
import subprocess

import pytest
from command import ROOT


def configure(folder, architectures, *options):
    command = ["cmake", "-S", ROOT, "-B", folder, f"-DCNNRT_CUDA_ARCHITECTURES={architectures}", *options]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def targets(folder, source):
    commands = json.loads((folder / "compile_commands.json").read_text())
    (command,) = [entry["command"] for entry in commands if entry["file"].endswith(source)]
    return re.findall(r"arch=compute_(\w+),code=(\w+)", command)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("build")


def code_for(folder, *arguments):
    done = configure(folder, *arguments)
    assert done.returncode == 0, done.stderr
    return targets(folder, "/probe.cu")


def machine_with(tmp_path, script):
    query = tmp_path / "query"
    query.write_text(f"#!/bin/sh\n{script}\n")
    query.chmod(0o755)
    return f"-DCNNRT_DEVICE_QUERY={query}"


def test_all_has_blackwell_where_the_toolkit_does(folder):
    code = code_for(folder, "all")
    nvcc = re.search(r"CMAKE_CUDA_COMPILER:\w+=(.*)", (folder / "CMakeCache.txt").read_text())[1]
    known = subprocess.run([nvcc, "--list-gpu-code"], capture_output=True, encoding="utf-8", check=True).stdout.split()
    blackwell = [("90", name) for name in ("sm_100", "sm_120") if name in known]
    assert [target for target in code if target[1] not in ("sm_87", "sm_110")] == [  # Those are for aarch64.
        ("75", "sm_75"), ("80", "sm_80"), ("90", "sm_90"), *blackwell, ("90", "compute_90")]
    assert targets(folder, "/wgmma/fp16_sm90a.cu") == [("90a", "sm_90a")]


def test_native_builds_for_the_gpus_that_are_there(folder, tmp_path):
    machine = machine_with(tmp_path, "printf 89,61,89")
    assert code_for(folder, "native", machine) == [("80", "sm_89"), ("80", "compute_80")]
    assert targets(folder, "/wgmma/fp16_sm90a.cu") == [("90a", "compute_90a")]


def test_native_builds_for_all_without_a_gpu(folder, tmp_path):
    assert code_for(folder, "native", machine_with(tmp_path, "echo error 100; exit 1")) == code_for(folder, "all")


def test_a_list_in_any_order(folder):
    assert code_for(folder, "87;75") == [("75", "sm_75"), ("80", "sm_87"), ("80", "compute_80")]


def test_a_wrong_list_is_refused(folder):
    done = configure(folder, "sm_86")
    assert done.returncode != 0 and "must be all, native, or a list" in " ".join(done.stderr.split())
