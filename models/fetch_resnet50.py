#!/usr/bin/env python3
"""Downloads microsoft/resnet-50 from Hugging Face and writes it as ONNX, without PyTorch.

The model takes N x 3 x 224 x 224 with ImageNet's mean and deviation, and gives 1,000 logits. With --class-map it
takes any size, and gives one class's activation map: the classifier's score at each place, before the average.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

REPOSITORY = "microsoft/resnet-50"
BLOCKS_IN_STAGE = (3, 4, 6, 3)
CLASSES = 1000
Weights = dict[str, NDArray[np.float32]]


class GraphWriter:
    """Collects nodes and the weights that they use. Each method returns the name of the value that it made."""

    def __init__(self, weights: Weights, store_fp16: bool) -> None:
        self.weights = weights
        self.store_fp16 = store_fp16
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []

    def node(self, operator: str, name: str, inputs: list[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def weight(self, name: str) -> str:
        array = self.weights[name]
        # The vectors are small, and BatchNorm's variances fall below fp16's range.
        if not self.store_fp16 or array.ndim == 1:
            self.initializers.append(numpy_helper.from_array(array, name))
            return name
        self.initializers.append(numpy_helper.from_array(array.astype(np.float16), f"{name}.fp16"))
        return self.node("Cast", name, [f"{name}.fp16"], to=TensorProto.FLOAT)

    def conv_norm(self, layer: str, x: str, stride: int = 1) -> str:
        size = self.weights[f"{layer}.convolution.weight"].shape[-1]
        geometry = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        x = self.node("Conv", f"{layer}.convolution", [x, self.weight(f"{layer}.convolution.weight")], **geometry)
        parts = ("weight", "bias", "running_mean", "running_var")
        statistics = [self.weight(f"{layer}.normalization.{part}") for part in parts]
        return self.node("BatchNormalization", f"{layer}.normalization", [x, *statistics])

    def relu(self, x: str) -> str:
        return self.node("Relu", f"{x}.relu", [x])

    def bottleneck(self, block: str, x: str, stride: int) -> str:
        y = self.relu(self.conv_norm(f"{block}.layer.0", x))
        y = self.relu(self.conv_norm(f"{block}.layer.1", y, stride))
        y = self.conv_norm(f"{block}.layer.2", y)
        if f"{block}.shortcut.convolution.weight" in self.weights:
            x = self.conv_norm(f"{block}.shortcut", x, stride)
        return self.relu(self.node("Add", f"{block}.sum", [y, x]))


def build_resnet50(weights: Weights, store_fp16: bool, mapped_class: int | None) -> onnx.ModelProto:
    writer = GraphWriter({name.removeprefix("resnet."): array for name, array in weights.items()}, store_fp16)
    x = writer.relu(writer.conv_norm("embedder.embedder", "image", stride=2))
    x = writer.node("MaxPool", "embedder.pooler", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, block_count in enumerate(BLOCKS_IN_STAGE):
        for block in range(block_count):
            stride = 2 if stage > 0 and block == 0 else 1
            x = writer.bottleneck(f"encoder.stages.{stage}.layers.{block}", x, stride)
    if mapped_class is None:
        x = writer.node("Flatten", "features", [writer.node("GlobalAveragePool", "pooler", [x])])
        classifier = [writer.weight("classifier.1.weight"), writer.weight("classifier.1.bias")]
        x = writer.node("Gemm", "logits", [x, *classifier], transB=1)
    else:
        writer.weights["map.weight"] = writer.weights["classifier.1.weight"][[mapped_class], :, None, None]
        writer.weights["map.bias"] = writer.weights["classifier.1.bias"][[mapped_class]]
        x = writer.node("Conv", "map", [x, writer.weight("map.weight"), writer.weight("map.bias")])

    size: list[int | str] = [224, 224] if mapped_class is None else ["height", "width"]
    scores: list[int | str] = [CLASSES] if mapped_class is None else [1, "rows", "columns"]
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, *size])
    output = helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", *scores])
    graph = helper.make_graph(writer.nodes, "resnet50", [image], [output], writer.initializers)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=Path(__file__).with_name("resnet50.onnx"))
    parser.add_argument("--store-fp16", action="store_true", help="halve the file by storing the filters as fp16")
    parser.add_argument("--class-map", type=int, metavar="CLASS", help="give this class's map, such as 285 for a cat")
    arguments = parser.parse_args()
    if arguments.class_map not in (None, *range(CLASSES)):
        parser.error(f"--class-map needs a class from 0 to {CLASSES - 1}")
    if arguments.class_map is not None and arguments.output == parser.get_default("output"):
        parser.error("--class-map needs a file name of its own")

    try:
        downloaded = hf_hub_download(REPOSITORY, "model.safetensors")
    except Exception as error:  # The client raises its HTTP library's errors as well as its own.
        sys.exit(f"cannot download {REPOSITORY} from Hugging Face: {error}")
    model = build_resnet50(load_file(downloaded), arguments.store_fp16, arguments.class_map)
    # An interrupted run must not leave a file that looks finished.
    partial = arguments.output.with_suffix(".partial")
    partial.write_bytes(model.SerializeToString())
    partial.replace(arguments.output)
    print(f"wrote {arguments.output}", file=sys.stderr)


if __name__ == "__main__":
    main()
