"""Convolutions, pools, LRN, Pad and Resize, in every form."""

import itertools

import numpy as np
from harness import Cases

cases = Cases()


@cases.at(9, 22)
def conv(g):
    x = g.input(2, 6, 9, 12)
    g.check("Conv", x, g.weight(5, 6, 1, 7))
    g.check("Conv", x, g.weight(5, 6, 7, 1), "")
    g.check("Conv", x, g.weight(5, 6, 3, 3), g.weight(5), kernel_shape=[3, 3], pads=[0, 1, 2, 3], strides=[1, 2])
    g.check("Conv", x, g.weight(15, 2, 3, 3), group=3)
    g.check("Conv", x, g.weight(18, 1, 5, 5), g.weight(18), group=6, strides=[2, 2], pads=[2] * 4)
    g.check("Conv", x, g.weight(4, 6, 3, 3), dilations=[12, 13], pads=[12, 13, 12, 13])
    g.check("Conv", x, g.weight(4, 6, 1, 1), g.weight(4), pads=[2] * 4)
    g.check("Conv", x, g.weight(4, 6, 9, 12))
    g.check("Conv", x, g.weight(4, 6, 4, 4), strides=[4, 4])
    for rule, stride in itertools.product(["SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET"], [1, 2, 5]):
        g.check("Conv", x, g.weight(3, 6, 2, 4), auto_pad=rule, strides=[stride, stride])


@cases.at(17)
def conv_same_dilated(g):
    """ONNX Runtime refuses this valid form. With only its first tap set, the filter shifts the image."""
    x = g.input(1, 1, 5, 6)
    first_tap = np.float32([[[[1, 0], [0, 0]]]])
    for rule, shift in [("SAME_UPPER", 1), ("SAME_LOWER", 2)]:
        shifted = np.pad(g.feeds[x], [(0, 0), (0, 0), (shift, 0), (1, 0)])[..., :5, :6]
        g.check("Conv", x, first_tap, auto_pad=rule, dilations=[3, 2], expected=shifted)


@cases.at(17)
def one_dimension(g):
    x = g.input(2, 4, 19)
    g.check("Conv", x, g.weight(6, 4, 3))
    g.check("Conv", x, g.weight(6, 2, 3), g.weight(6), group=2, pads=[2, 1], strides=[2], dilations=[2])
    g.check("Conv", x, g.weight(6, 4, 4), auto_pad="SAME_LOWER", kernel_shape=[4])
    g.check("ConvTranspose", x, g.weight(4, 3, 3), strides=[2], pads=[1, 0], output_padding=[1])
    g.check("MaxPool", x, kernel_shape=[3], strides=[2], pads=[1, 0], ceil_mode=1)
    g.check("AveragePool", x, kernel_shape=[4], auto_pad="SAME_UPPER")
    g.check("GlobalAveragePool", x)
    g.check("GlobalMaxPool", x)


@cases.at(11, 22)
def conv_transpose(g):
    x = g.input(2, 4, 5, 6)
    g.check("ConvTranspose", x, g.weight(4, 3, 3, 3))
    g.check("ConvTranspose", x, g.weight(4, 3, 4, 4), g.weight(3), strides=[2, 2], pads=[1] * 4)
    g.check("ConvTranspose", x, g.weight(4, 3, 3, 3), strides=[2, 3], pads=[1, 0, 2, 1], output_padding=[1, 2])
    g.check("ConvTranspose", x, g.weight(4, 3, 2, 3), g.weight(6), group=2, dilations=[2, 3])
    g.check("ConvTranspose", x, g.weight(4, 1, 1, 1), g.weight(4), group=4, strides=[3, 2])
    g.check("ConvTranspose", x, g.weight(4, 2, 3, 3), strides=[2, 2], output_shape=[10, 14])
    for rule in ["SAME_UPPER", "SAME_LOWER", "VALID"]:
        g.check("ConvTranspose", x, g.weight(4, 2, 3, 4), strides=[2, 2], auto_pad=rule)


@cases.at(19)
def pools(g):
    x = g.input(2, 5, 7, 10, high=-0.1)  # Negative, so that padding must never win a maximum.
    kinds = [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]
    for op_type, kind in kinds:
        g.check(op_type, x, kernel_shape=[1, 1], **kind)
        g.check(op_type, x, kernel_shape=[1, 1], strides=[2, 2], **kind)
        g.check(op_type, x, kernel_shape=[7, 10], **kind)
        g.check(op_type, x, kernel_shape=[3, 3], strides=[2, 2], pads=[0, 0, 1, 1], **kind)
        g.check(op_type, x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1, **kind)
        g.check(op_type, x, kernel_shape=[2, 3], strides=[2, 2], pads=[1, 0, 1, 0], ceil_mode=1, **kind)
        g.check(op_type, x, kernel_shape=[8, 3], strides=[2, 2], ceil_mode=1, **kind)
        g.check(op_type, x, kernel_shape=[2, 3], dilations=[3, 2], pads=[1] * 4, **kind)
        for rule in ["SAME_UPPER", "SAME_LOWER", "VALID"]:
            g.check(op_type, x, kernel_shape=[2, 3], strides=[2, 2], auto_pad=rule, **kind)
    g.output(g.op("MaxPool", x, kernel_shape=[2, 2], storage_order=1, outputs=2)[0])
    g.check("GlobalAveragePool", x)
    g.check("GlobalMaxPool", x)
    g.check("GlobalAveragePool", g.input(2, 3, 2, 4, 5))


@cases.at(9)
def lrn(g):
    x = g.input(2, 7, 3, 4, low=-3, high=3)
    g.check("LRN", x, size=5)
    g.check("LRN", x, size=3, alpha=0.9, beta=0.6, bias=2.0)
    g.check("LRN", x, size=9, alpha=2.0)


@cases.at(9, 11, 19)
def pad(g):
    x = g.input(2, 3, 5, 6)
    forms = [[0, 0, 1, 2, 0, 0, 3, 4], [1, 2, 0, 0, 0, 1, 0, 0], [0] * 8, [0, 0, -1, 0, 0, 0, 0, -2]]
    for mode, pads in itertools.product(["constant", "reflect", "edge"] + ["wrap"] * (g.opset >= 19), forms):
        if g.opset < 11:
            g.check("Pad", x, mode=mode, pads=pads, value=0.5)
        else:
            g.check("Pad", x, pads, 0.5, mode=mode)
    if g.opset >= 11:
        g.check("Pad", x, [0, -1, 2, -1, 0, 1, -2, 3])
    if g.opset >= 18:
        g.check("Pad", x, [1, 2, 3, 4], "", [-1, 1])


@cases.at(17)
def pad_before_windows(g):
    x = g.input(1, 4, 6, 6, high=-0.1)
    pads = [0, 0, 1, 2, 0, 0, 2, 1]
    g.check("Conv", g.op("Pad", x, pads), g.weight(3, 4, 3, 3), pads=[1, 0, 0, 1])
    g.check("Conv", g.op("Pad", x, pads, 1.5), g.weight(3, 4, 3, 3))
    g.check("Conv", g.op("Pad", x, pads, mode="reflect"), g.weight(3, 4, 3, 3))
    g.check("MaxPool", g.op("Pad", x, pads), kernel_shape=[3, 3])
    g.check("AveragePool", g.op("Pad", x, pads), kernel_shape=[3, 3], pads=[1] * 4)


@cases.at(19)
def resize(g):
    x = g.input(2, 3, 5, 10)
    rules = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    modes = [{"mode": "linear"}, {}] + [{"nearest_mode": m} for m in ["round_prefer_ceil", "floor", "ceil"]]
    for rule, mode in itertools.product(rules, modes):
        form = {"coordinate_transformation_mode": rule, **mode}
        g.check("Resize", x, "", "", [2, 3, 10, 4], **form)
        g.check("Resize", x, "", "", [2, 3, 1, 16], **form)
        g.check("Resize", x, "", [1.0, 1.0, 1.75, 0.5], **form)
    floor = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    g.check("Resize", x, "", [1.0, 1.0, 1.2, 0.6], **floor)  # Neither scale is exact as a float.
    g.check("Resize", x, "", [1.0, 1.0, 1.4, 0.7], **floor)
    g.check("Resize", x, "", [1.0] * 4)
    g.check("Resize", x, "", "", [20, 8], axes=[3, 2], mode="linear")
    g.check("Resize", x, "", [2.0, 2.0], axes=[2, 3], mode="linear", antialias=1)
    for policy in ["not_larger", "not_smaller"]:
        g.check("Resize", x, "", "", [15, 20], axes=[2, 3], mode="linear", keep_aspect_ratio_policy=policy)
    g.check("Resize", g.input(2, 3, 1, 1), "", "", [2, 3, 7, 7], mode="linear")
    g.check("Resize", g.input(2, 4, 5, 3), "", [1.0, 2.0, 2.0, 1.0], mode="linear")
    g.check("Resize", g.input(2, 3, 4), "", [1.0, 1.0, 3.0])


@cases.at(11)
def resize_empty_operands(g):
    x, empty = g.input(1, 2, 4, 6), np.float32([])
    g.check("Resize", x, empty, [1.0, 1.0, 2.0, 1.5])
    g.check("Resize", x, empty, empty, [1, 2, 3, 4], coordinate_transformation_mode="tf_half_pixel_for_nn")


@cases.at(7, 9, 10)
def upsample(g):
    x = g.input(1, 2, 5, 10)
    for mode, scales in itertools.product(["nearest", "linear"], [[1.0, 1.0, 2.0, 3.0], [1.0, 1.0, 1.5, 1.0]]):
        if g.opset == 7:
            g.check("Upsample", x, mode=mode, scales=scales)
        else:
            g.check("Upsample" if g.opset == 9 else "Resize", x, scales, mode=mode)
    if g.opset == 10:
        g.check("Resize", x, [1.0, 1.0, 2.0, 0.75])
        g.check("Resize", x, [1.0, 1.0, 0.6, 0.5])
