"""Well-known networks as ONNX files of a few kilobytes: every layer's shape is real, and all weights are one number.

They are for planning. `outlines.py DIR` writes them all.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Outline:
    def __init__(self, side):
        self.side, self.nodes, self.constants, self.channels = side, [], [], {"input": 3}

    def constant(self, values):
        self.constants.append(numpy_helper.from_array(np.asarray(values), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, kind, *inputs, channels=None, **attributes):
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        self.channels[name] = channels or self.channels.get(inputs[0])
        return name

    def weights(self, *dims):
        return self.node("ConstantOfShape", self.constant(dims), value=numpy_helper.from_array(np.float32([0.01])))

    def conv(self, x, channels, size=1, stride=1, act="Relu", groups=1):
        weights = self.weights(channels, self.channels[x] // groups, size, size)
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4}
        y = self.node("Conv", x, weights, self.weights(channels), channels=channels, group=groups, **window)
        if act == "SiLU":
            return self.node("Mul", y, self.node("Sigmoid", y))
        return self.node(act, y) if act else y

    def pool(self, x, size, stride, pad, ceil_mode=0):
        return self.node("MaxPool", x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[pad] * 4,
                         ceil_mode=ceil_mode)

    def concat(self, *parts):
        return self.node("Concat", *parts, axis=1, channels=sum(self.channels[part] for part in parts))

    def classifier(self, x):
        features = self.node("Flatten", self.node("GlobalAveragePool", x))
        return self.node("Gemm", features, self.weights(1000, self.channels[x]), self.weights(1000), transB=1)

    def model(self, y):
        inputs = [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", 3, self.side, self.side])]
        outputs = [helper.make_tensor_value_info(y, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "outline", inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def resnet50(groups=1, width=64):
    net = Outline(224)
    x = net.pool(net.conv("input", 64, 7, 2), 3, 2, 1)
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            y = net.conv(net.conv(x, width << stage), width << stage, 3, stride, groups=groups)
            y = net.conv(y, 256 << stage, act=None)
            x = net.node("Relu", net.node("Add", y, x if block else net.conv(x, 256 << stage, 1, stride, None)))
    return net.model(net.classifier(x))


def googlenet():
    net = Outline(224)
    x = net.conv(net.conv(net.pool(net.conv("input", 64, 7, 2), 3, 2, 0, 1), 64), 192, 3)
    stages = [
        [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
        [(192, 96, 208, 16, 48, 64), (160, 112, 224, 24, 64, 64), (128, 128, 256, 24, 64, 64),
         (112, 144, 288, 32, 64, 64), (256, 160, 320, 32, 128, 128)],
        [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
    ]
    for pool, stage in zip([3, 3, 2], stages, strict=True):
        x = net.pool(x, pool, 2, 0, 1)
        for a, b, c, d, e, f in stage:
            x = net.concat(net.conv(x, a), net.conv(net.conv(x, b), c, 3), net.conv(net.conv(x, d), e, 3),
                           net.conv(net.pool(x, 3, 1, 1), f))
    return net.model(net.classifier(x))


def efficientnet_b0():
    net = Outline(224)
    x = net.conv("input", 32, 3, 2, "SiLU")
    stages = [(1, 3, 1, 16, 1), (6, 3, 2, 24, 2), (6, 5, 2, 40, 2), (6, 3, 2, 80, 3), (6, 5, 1, 112, 3),
              (6, 5, 2, 192, 4), (6, 3, 1, 320, 1)]
    for expansion, size, stride, channels, blocks in stages:
        for block in range(blocks):
            wide = expansion * net.channels[x]
            y = net.conv(x, wide, act="SiLU") if expansion > 1 else x
            y = net.conv(y, wide, size, 1 if block else stride, "SiLU", wide)
            squeezed = net.conv(net.node("GlobalAveragePool", y), net.channels[x] // 4, act="SiLU")
            y = net.conv(net.node("Mul", y, net.conv(squeezed, wide, act="Sigmoid")), channels, act=None)
            x = net.node("Add", y, x) if block else y
    return net.model(net.classifier(net.conv(x, 1280, act="SiLU")))


def detector(w=32):
    """YOLOv8s, up to its raw sides and scores."""
    net = Outline(640)

    def conv(x, channels, size=1, stride=1):
        return net.conv(x, channels, size, stride, "SiLU")

    def block(x, channels, depth, residual=False):
        half, both = channels // 2, conv(x, channels)
        parts = [net.node("Slice", both, *(net.constant([n]) for n in (first, first + half, 1)), channels=half)
                 for first in (0, half)]
        for _ in range(depth):
            y = conv(conv(parts[-1], half, 3), half, 3)
            parts.append(net.node("Add", y, parts[-1]) if residual else y)
        return conv(net.concat(*parts), channels)

    def up(x):
        return net.node("Resize", x, "", net.constant(np.float32([1, 1, 2, 2])))

    maps = [conv("input", w, 3, 2)]
    for scale, depth in [(2, 1), (4, 2), (8, 2), (16, 1)]:
        maps.append(block(conv(maps[-1], scale * w, 3, 2), scale * w, depth, True))
    pyramid = [conv(maps[4], 8 * w)]
    for _ in range(3):
        pyramid.append(net.pool(pyramid[-1], 5, 1, 2))
    coarse = conv(net.concat(*pyramid), 16 * w)
    middle = block(net.concat(up(coarse), maps[3]), 8 * w, 1)
    fine = block(net.concat(up(middle), maps[2]), 4 * w, 1)
    middle = block(net.concat(conv(fine, 4 * w, 3, 2), middle), 8 * w, 1)
    coarse = block(net.concat(conv(middle, 8 * w, 3, 2), coarse), 16 * w, 1)
    places = []
    for x in (fine, middle, coarse):
        heads = [net.conv(conv(conv(x, inner, 3), inner, 3), out, act=None) for inner, out in [(64, 64), (4 * w, 80)]]
        places.append(net.node("Reshape", net.concat(*heads), net.constant([0, 144, -1])))
    return net.model(net.node("Concat", *places, axis=2))


def quantised(model, zero_point=37):
    """As QDQ, with int8 weights, and one scale and zero point for the maps that its heavier nodes read."""
    graph, nodes, maps = model.graph, [], {}
    constants = {"scale": np.float32(0.05), "zero": np.uint8(zero_point), "step": np.float32(0.01)}
    graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items())
    writers = {node.output[0]: node for node in graph.node}

    def through_codes(x):
        if x not in maps:
            maps[x] = f"{x}_real"
            nodes.append(helper.make_node("QuantizeLinear", [x, "scale", "zero"], [f"{x}_codes"]))
            nodes.append(helper.make_node("DequantizeLinear", [f"{x}_codes", "scale", "zero"], [maps[x]]))
        return maps[x]

    for node in graph.node:
        if node.op_type in ("Conv", "Gemm"):
            weights = node.input[1]
            writers[weights].attribute[0].t.CopyFrom(numpy_helper.from_array(np.int8([1])))
            nodes.append(helper.make_node("DequantizeLinear", [weights, "step"], [f"{weights}_real"]))
            node.input[:2] = [through_codes(node.input[0]), f"{weights}_real"]
        elif node.op_type in ("Add", "Concat", "MaxPool", "GlobalAveragePool"):
            node.input[:] = [through_codes(x) for x in node.input]
        nodes.append(node)
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    return model


NETWORKS = {network.__name__: network for network in (resnet50, googlenet, efficientnet_b0, detector)}
QUANTISED_NETWORKS = {
    "resnet50_int8": lambda: quantised(resnet50(), zero_point=0),
    "resnext50_int8": lambda: quantised(resnet50(groups=32, width=128)),
    "googlenet_int8": lambda: quantised(googlenet()),
    "detector_int8": lambda: quantised(detector()),
}


def write_all(folder):
    for name, network in (NETWORKS | QUANTISED_NETWORKS).items():
        onnx.save(network(), folder / f"{name}.onnx")


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
