#!/usr/bin/env python3
"""Looks for slow cliffs: profiles many networks and single layers, and lists the steps furthest from their roofline.

    survey.py build/infer --keep DIR                  all of it, at batch 32 in fp16
    survey.py build/infer --only layers --models yolo11n.onnx

The networks are timm's and torchvision's, with random weights. The layers sweep activations, channel counts and filter
sizes. A depthwise step's roofline counts its arithmetic at the rate of the ordinary cores. The exit status is 1 if a
network fails, or has a cliff: a step that is both longer and further from its roofline than the limits. A chain's
roofline leaves out the maps between its layers, so one that beats those layers can still be a cliff. The summary says
how far such chains are from a roofline that moves each of those maps once.
Needs numpy, onnx, timm, torch and torchvision.
"""

import argparse
import itertools
import json
import math
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import networks
import timm
import torch
import torchvision
from torch import nn

TIMM = """convnextv2_nano cs3darknet_m dla34 efficientnet_lite0 efficientvit_b0 fastvit_t8 fbnetv3_b ghostnet_100
hgnetv2_b0 inception_next_atto lcnet_100 legacy_xception mixnet_s mobilenetv4_conv_small mobileone_s0 mobilevit_xs
regnety_004 repvgg_a0 repvit_m1 res2net50_26w_4s resnest14d rexnet_100 seresnet18 tf_efficientnetv2_b0
vit_tiny_patch16_224 xception41"""
TORCHVISION = "shufflenet_v2_x1_0 squeezenet1_1 mnasnet1_0 lraspp_mobilenet_v3_large deeplabv3_mobilenet_v3_large"
ACTIVATIONS = [nn.ReLU, nn.SiLU, nn.GELU, nn.Hardswish, nn.LeakyReLU, nn.PReLU, nn.Sigmoid, nn.Mish]

Subject = tuple[Callable[[], nn.Module], int]  # And the side of its input.


def torchvision_model(name: str) -> nn.Module:
    extra = {"weights_backbone": None} if "mobilenet" in name else {}
    return torchvision.models.get_model(name, **extra)


def activation_sweep() -> nn.Module:
    """A stem, and then a 1x1, a 3x3, a depthwise and a narrow layer under each activation."""
    layers: list[nn.Module] = [nn.Conv2d(3, 32, 3, 2, 1)]
    for activation in ACTIVATIONS:
        for conv in (nn.Conv2d(32, 128, 1), nn.Conv2d(128, 128, 3, 1, 1), nn.Conv2d(128, 128, 3, 1, 1, groups=128),
                     nn.Conv2d(128, 32, 1)):
            layers += [conv, activation()]
    return nn.Sequential(*layers)


def channel_sweep() -> nn.Module:
    layers: list[nn.Module] = []
    for before, width in itertools.pairwise([3, 2, 4, 8, 12, 16, 24, 32, 40, 48, 58, 64, 80, 96, 116, 160, 2]):
        layers += [nn.Conv2d(before, width, 1), nn.ReLU(), nn.Conv2d(width, width, 3, 1, 1), nn.ReLU()]
    return nn.Sequential(*layers, nn.Upsample(scale_factor=2, mode="bilinear"))


def filter_sweep() -> nn.Module:
    layers: list[nn.Module] = [nn.Conv2d(3, 96, 4, 2, 1)]
    for size, dilation in [(3, 1), (5, 1), (7, 1), (9, 1), (13, 1), (31, 1), (3, 2), (5, 2), (3, 6)]:
        layers.append(nn.Conv2d(96, 96, size, 1, size // 2 * dilation, dilation, groups=96))
    for size in (3, 5, 7):
        layers += [nn.Conv2d(96, 96, size, 2, size // 2, groups=96), nn.ConvTranspose2d(96, 96, 2, 2)]
    return nn.Sequential(*layers, nn.MaxPool2d(5, 1, 2), nn.Conv2d(96, 16, 5, 1, 2), nn.ConvTranspose2d(16, 1, 4, 2, 1))


def subjects(only: str | None) -> dict[str, Subject]:
    layers = {sweep.__name__: (sweep, 112) for sweep in (activation_sweep, channel_sweep, filter_sweep)}
    whole = {name: (partial(timm.create_model, name), 224) for name in TIMM.split()}
    whole |= {name: (partial(torchvision_model, name), 224) for name in TORCHVISION.split()}
    return {"layers": layers, "networks": whole, None: layers | whole}[only]


def export(subject: Subject, path: Path) -> None:
    torch.set_num_threads(1)
    construct, side = subject
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(construct().eval(), (torch.randn(1, 3, side, side),), path, dynamo=False, opset_version=17,
                          input_names=["input"], dynamic_axes={"input": {0: "batch"}})


def fair_roofline_us(step: dict, args: argparse.Namespace) -> float:
    is_depthwise = re.search(r"groups (\d+) \d+x\1x", step["work"])
    return max(step["roofline_us"], step["flops"] / args.fp32_tflops * 1e-6 if is_depthwise else 0)


def unchained_roofline_us(step: dict, args: argparse.Namespace) -> float:
    inner_maps = re.findall(r"-> ([\dx]+)", step["work"])[:-1]
    inner_elems = sum(math.prod(map(int, dims.split("x"))) for dims in inner_maps)
    moved_bytes = step["bytes"] + inner_elems * (2 if "16" in args.precision else 4)
    return max(step["roofline_us"], moved_bytes / args.gb_per_s * 1e-3)


def profile(command: list[str], model: Path, args: argparse.Namespace) -> list[dict]:
    done = subprocess.run([*command, str(model), "--device", "cuda", "--profile", "--json"], capture_output=True,
                          text=True, check=False)
    if done.returncode:
        print(f"{model.stem} failed: {done.stderr.strip()}", file=sys.stderr)
        return []
    steps = [json.loads(line) | {"network": model.stem} for line in done.stdout.splitlines()[:-1]]
    return [step | {"roofline_us": fair_roofline_us(step, args), "unchained_us": unchained_roofline_us(step, args)}
            for step in steps]


def report(steps: list[dict], least_us: float, most_ratio: float, lines: int) -> bool:
    """Returns whether there is no cliff."""
    cliffs = [step for step in steps if step["us"] > max(least_us, most_ratio * step["roofline_us"])]
    worst = {(step["work"], step["kernel"]): step for step in sorted(cliffs, key=lambda step: step["us"])}
    for step in sorted(worst.values(), key=lambda step: step["roofline_us"] - step["us"])[:lines]:
        print(f"{step['us']:7.1f} us {step['us'] / step['roofline_us']:5.1f}x  {step['network']}: {step['work']}"
              f" [{step['kernel']}]")
    long_steps = sum(step["us"] > least_us for step in steps)
    print(f"{len(steps)} steps of {len({step['network'] for step in steps})} networks. Of the {long_steps} over "
          f"{least_us:g} us, {len(cliffs)} take more than {most_ratio:g} times their roofline.")
    if chains := [step["us"] / step["unchained_us"] for step in cliffs if ";" in step["work"]]:
        print(f"{len(chains)} of those are chains: up to {max(chains):.1f} times the roofline with inner maps.")
    return not cliffs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("infer")
    parser.add_argument("--models", type=Path, nargs="*", default=[], help="ONNX files of your own, as well")
    parser.add_argument("--only", choices=["layers", "networks"])
    parser.add_argument("--batch", default="32")
    parser.add_argument("--precision", default="fp16")
    parser.add_argument("--keep", type=Path, help="keep the exported networks in this folder, and reuse them")
    parser.add_argument("--export", action="store_true", help="only export them")
    parser.add_argument("--steps", type=Path, help="write every step to this file, as JSON lines")
    parser.add_argument("--fp32-tflops", type=float, default=67, help="of the ordinary cores (default: an H100's)")
    parser.add_argument("--gb-per-s", type=float, default=3352, help="of the memory (default: an H100's)")
    parser.add_argument("--least-us", type=float, default=20)
    parser.add_argument("--most-ratio", type=float, default=5)
    parser.add_argument("--lines", type=int, default=60)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        wanted = {folder / f"{name}.onnx": subject for name, subject in subjects(args.only).items()}
        networks.in_parallel(export, [(subject, path) for path, subject in wanted.items() if not path.exists()])
        if args.export:
            return 0
        command = [args.infer, "--batch", args.batch, "--precision", args.precision]
        profiles = [profile(command, model, args) for model in [*wanted, *args.models]]
    steps = list(itertools.chain(*profiles))
    if args.steps:
        args.steps.write_text("".join(json.dumps(step) + "\n" for step in steps))
    return 0 if report(steps, args.least_us, args.most_ratio, args.lines) and all(profiles) else 1


if __name__ == "__main__":
    sys.exit(main())
