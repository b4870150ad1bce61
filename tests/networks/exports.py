"""The supported networks as ONNX files, with seeded weights under which a wrong layer shows in the output."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
import torchvision
from onnx import numpy_helper
from torch import nn

ZOO_FOLDER = Path(onnx.__file__).parent / "backend/test/data/light"
ZOO = [
    "zoo_vgg19", "zoo_zfnet512", "zoo_bvlc_alexnet", "zoo_resnet50", "zoo_densenet121",
    "zoo_inception_v2", "zoo_inception_v1", "zoo_shufflenet", "zoo_squeezenet",
]  # fmt: skip
# The slowest to export come first, so that parallel jobs end together.
TORCHVISION = [
    "densenet121", "resnet152", "vgg19_bn", "vgg19", "vgg16_bn", "vgg16", "vgg13_bn", "vgg13", "vgg11_bn",
    "vgg11", "resnet101", "inception_v3", "deeplabv3_resnet50", "fcn_resnet50", "efficientnet_b0",
    "regnet_y_400mf", "shufflenet_v2_x1_0", "mobilenet_v3_large", "googlenet", "resnext50_32x4d", "resnet50",
    "mobilenet_v2", "convnext_tiny", "resnet34", "alexnet", "resnet18", "squeezenet1_1",
]  # fmt: skip
# As pretrained weights set them.
INCEPTION_OPTIONS = {"aux_logits": False, "init_weights": False, "transform_input": True}
SEGMENTATION_OPTIONS = {"weights_backbone": None, "aux_loss": True}


def forms_of(name):
    if name in ZOO:
        return ["shipped", "random"]
    # The default exporter writes ConvNeXt with a Loop in some versions of PyTorch.
    return ["legacy"] if name.startswith("convnext") else ["default", "legacy"]


def input_side(name):
    return 299 if name == "inception_v3" else 224


def random_images(batch, side):
    """Noise over four patches of colour. Noise alone would average out in the pools."""
    rng = np.random.default_rng(0)
    quadrant = np.arange(side) * 2 // side
    patches = rng.standard_normal((batch, 3, 2, 2), np.float32)[:, :, quadrant][..., quadrant]
    return np.ascontiguousarray(patches + rng.standard_normal(patches.shape, np.float32) / 2)


def randomise(model):
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            bound = (6 / module.weight[0].numel()) ** 0.5
            module.weight.uniform_(-bound, bound)
        if isinstance(module, nn.BatchNorm2d | nn.LayerNorm):
            module.weight.uniform_(0.5, 1)
        if isinstance(getattr(module, "bias", None), torch.Tensor):
            module.bias.normal_(std=0.1)
        if hasattr(module, "layer_scale"):
            module.layer_scale.uniform_(0.1, 0.5)
    for module in model.modules():  # Trained networks have quiet residual branches.
        if isinstance(module, torchvision.models.resnet.Bottleneck | torchvision.models.resnet.BasicBlock):
            getattr(module, "bn3", module.bn2).weight.mul_(0.25)


def calibrate(model, side):
    """Gives each BatchNorm random statistics near its input's size, so that fp16 holds every layer."""

    def set_statistics(norm, inputs):
        power = inputs[0].square().mean()
        norm.running_var.uniform_(0.5, 1.5).mul_(power)
        norm.running_mean.normal_(std=0.2).mul_(power.sqrt())

    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(set_statistics) for norm in norms]
    if norms:
        model(torch.from_numpy(random_images(1, side)))
    for hook in hooks:
        hook.remove()


def build(name):
    torch.manual_seed(0)
    options = INCEPTION_OPTIONS if name in ("googlenet", "inception_v3") else {}
    options = SEGMENTATION_OPTIONS if name.startswith(("fcn", "deeplab")) else options
    model = torchvision.models.get_model(name, **options).eval()
    with torch.no_grad():
        randomise(model)
        calibrate(model, input_side(name))
    return model


def export_torchvision(name, form, symbolic_batch, path):
    side = input_side(name)
    if form == "legacy":
        axes = {"x": {0: "batch"}} if symbolic_batch else None
        options = {"dynamo": False, "opset_version": 17, "dynamic_axes": axes}
    else:
        shapes = ({0: torch.export.Dim("batch")},) if symbolic_batch else None
        options = {"dynamo": True, "dynamic_shapes": shapes}
    example = torch.randn(2 if symbolic_batch else 1, 3, side, side)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(build(name), (example,), path, input_names=["x"], verbose=False, **options)


def take_weight_shapes(graph):
    """Removes the weights, both those that are stored and those that a node fills, and gives their shapes."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    shapes = {name: array.shape for name, array in constants.items() if array.dtype == np.float32}
    for tensor in [tensor for tensor in graph.initializer if tensor.name in shapes]:
        graph.initializer.remove(tensor)
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shapes[node.output[0]] = tuple(constants[node.input[0]])
        graph.node.remove(node)
    return shapes


def randomise_zoo_graph(graph):
    """The shipped graphs fill each weight with one number, so that all classes score the same."""
    rng = np.random.default_rng(0)
    factors = set()  # Scales and variances, which must stay near 1.
    for node in graph.node:
        factors.update({"BatchNormalization": node.input[1::3], "Mul": node.input[1:]}.get(node.op_type, []))
    factors |= {node.input[0] for node in graph.node if node.op_type == "Unsqueeze" and node.output[0] in factors}
    gain = 14 if any(node.op_type == "Sum" for node in graph.node) else 24  # Residual sums grow by themselves.
    for name, shape in take_weight_shapes(graph).items():
        weight = rng.random(shape, np.float32)
        weight -= 0.5
        if name in factors:
            weight = 1 + weight / 2
        else:
            weight *= (gain / np.prod(shape[1:])) ** 0.5 if len(shape) > 1 else 0.1
        graph.initializer.append(numpy_helper.from_array(weight, name))
    if graph.node[-1].op_type == "Softmax":  # It would hide all but the largest score.
        graph.node[-1].op_type = "Identity"


def export(name, form, symbolic_batch, path):
    if name not in ZOO:
        export_torchvision(name, form, symbolic_batch, path)
        return
    model = onnx.load(ZOO_FOLDER / f"light_{name.removeprefix('zoo_')}.onnx")
    if form == "random":
        randomise_zoo_graph(model.graph)
        model.ir_version = 4  # From here on, an initializer need not be an input too.
    onnx.save(model, path)
