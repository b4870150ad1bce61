#!/usr/bin/env python3
"""Images a second from a folder of ImageNet-sized JPEGs through ResNet-50: infer beside a torchvision DataLoader.

Both decode on every core, run fp16 on the GPU, and bring each image's top 5 to the host. Start-up is left out of
both: the DataLoader's workers have started, and infer is timed as its results arrive. The figure
`with_nvjpeg_start_images_per_s` also counts opening and closing nvJPEG. infer runs twice: as it chooses, which is
with nvJPEG where that works, and with --decoder cpu. Needs torch, torchvision, onnx and pillow. Prints one JSON line.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image
from torchvision import transforms

CAT = Path(__file__).resolve().parents[2] / "samples" / "cat.jpg"
DISTINCT_PICTURES = 128
COMMON_SIZES = [(500, 375), (500, 333), (375, 500), (500, 375)]


def write_pictures(folder, count):
    """Crops of the cat with grain, so that they weigh about 110 kB, as ImageNet's do. Returns the mean size."""
    random, cat = np.random.default_rng(0), Image.open(CAT)
    folder.mkdir(parents=True)
    paths = [folder / f"{i:06}.jpg" for i in range(count)]
    for i, path in enumerate(paths[:DISTINCT_PICTURES]):
        left, top = map(int, random.integers(0, 80, 2))
        pixels = np.array(cat.resize(COMMON_SIZES[i % 4], box=(left, top, left + 370, top + 220)))
        grainy = np.clip(pixels + random.normal(0, 9, (*pixels.shape[:2], 1)), 0, 255).astype(np.uint8)
        Image.fromarray(grainy).save(path, quality=96)
    for i, path in enumerate(paths[DISTINCT_PICTURES:]):
        os.link(paths[i % DISTINCT_PICTURES], path)
    return float(np.mean([path.stat().st_size for path in paths[:DISTINCT_PICTURES]]))


def link_photos(photos, folder, count):
    """The JPEGs under photos, over and over. Returns the mean size."""
    files = sorted(path.resolve() for path in photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        sys.exit(f"{photos} holds no JPEGs")
    folder.mkdir(parents=True)
    for i in range(count):
        (folder / f"{i:06}.jpg").symlink_to(files[i % len(files)])
    return float(np.mean([path.stat().st_size for path in files[:count]]))


def export(network, path):
    axes = {"x": {0: "batch"}, "y": {0: "batch"}}
    example = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(network, example, path, input_names=["x"], output_names=["y"], dynamic_axes=axes, dynamo=False)


def infer_summary(arguments, model, folder, decoder):
    command = [arguments.infer, model, folder, "--device", arguments.device, "--precision", "fp16"]
    command += ["--workers", str(arguments.workers), "--decoder", decoder, "--json", "--summary"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as infer:
        arrivals = [(time.perf_counter(), line) for line in infer.stdout]
    assert infer.returncode == 0 and len(arrivals) == arguments.images + 1
    counted = arrivals[arguments.images // 50 : -1]  # Once the pipeline is full.
    return json.loads(arrivals[-1][1]) | {"running_images_per_s": len(counted) / (counted[-1][0] - counted[0][0])}


@torch.inference_mode()
def data_loader_rate(arguments, network, folder):
    normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    steps = [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor(), normalise]
    dataset = torchvision.datasets.ImageFolder(folder, transforms.Compose(steps))
    on_gpu = arguments.device == "cuda"
    loader = torch.utils.data.DataLoader(
        dataset, arguments.batch, num_workers=arguments.workers, pin_memory=on_gpu, persistent_workers=True
    )
    form = {"dtype": torch.float16 if on_gpu else torch.float32, "memory_format": torch.channels_last}
    network = network.to(arguments.device, **form)
    torch.backends.cudnn.benchmark = True

    def classify_all():
        start = time.perf_counter()
        batches = (x.to(arguments.device, non_blocking=True).to(**form) for x, _ in loader)
        best = torch.cat([network(x).softmax(1).topk(5).indices for x in batches]).cpu()
        return len(best) / (time.perf_counter() - start)

    classify_all()  # Starts the workers, and lets cuDNN choose.
    return classify_all()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("infer")
    parser.add_argument("--model", help="a ResNet-50 with an open batch; by default torchvision's is exported")
    parser.add_argument("--photos", type=Path, help="a folder of real JPEGs, in place of made ones")
    parser.add_argument("--images", type=int, default=50000)
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--batch", type=int, default=64, help="the DataLoader's; infer chooses its own")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    arguments = parser.parse_args()

    network = torchvision.models.resnet50().eval()
    with tempfile.TemporaryDirectory() as scratch:
        folder, model = Path(scratch, "images"), arguments.model or f"{scratch}/resnet50.onnx"
        fill = functools.partial(link_photos, arguments.photos) if arguments.photos else write_pictures
        mean_bytes = fill(folder / "photos", arguments.images)
        if not arguments.model:
            export(network, model)
        chosen, on_cpu = (infer_summary(arguments, model, folder, decoder) for decoder in ("auto", "cpu"))
        ours = chosen["running_images_per_s"]
        print(f"infer: {ours:.0f} images/s", file=sys.stderr)
        theirs = data_loader_rate(arguments, network, folder)
    figures = {
        "speedup": round(ours / theirs, 2),
        "images_per_s": round(ours),
        "with_nvjpeg_start_images_per_s": round(chosen["images_per_s"]),
        "decoded_on_gpu": chosen["decoded_on_gpu"],
        "cpu_decoder_images_per_s": round(on_cpu["running_images_per_s"]),
        "data_loader_images_per_s": round(theirs),
    }
    setting = {"images": arguments.images, "mean_file_bytes": round(mean_bytes), "workers": arguments.workers}
    print(json.dumps(figures | setting))


if __name__ == "__main__":
    main()
