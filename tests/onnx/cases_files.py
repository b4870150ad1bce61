"""The ways in which a file can hold the same model."""

import numpy as np
import onnx
from harness import Cases
from onnx import TensorProto, helper, numpy_helper

cases = Cases()
FLOAT = TensorProto.FLOAT


@cases.at(17)
def weight_types(g):
    x = g.input(5)
    signed, unsigned = [-128, -1, 0, 3, 127], [0, 1, 2, 200, 255]
    types = {
        "FLOAT": [-1.5, 0, 0.25, 3, 100], "FLOAT16": [-1.5, 0, 0.25, 3, 100], "DOUBLE": [-1.5, 0, 0.25, 3, 100],
        "INT8": signed, "INT16": signed, "INT32": signed, "INT64": signed, "BOOL": [0, 1, 1, 0, 1],
        "UINT8": unsigned, "UINT16": [0, 1, 2, 200, 40000], "UINT32": unsigned, "UINT64": unsigned,
    }  # fmt: skip
    for name, numbers in types.items():
        element = getattr(TensorProto, name)
        array = np.array(numbers, helper.tensor_dtype_to_np_dtype(element))
        for tensor in [numpy_helper.from_array(array), helper.make_tensor("", element, [5], array)]:
            g.check("Mul", x, g.op("Cast", tensor, to=FLOAT), expected=g.feeds[x] * array)
    high_halves = (np.float32(signed).view(np.uint32) >> 16).astype(np.uint16)
    for field in [{"raw_data": high_halves.tobytes()}, {"int32_data": high_halves}]:
        tensor = TensorProto(data_type=TensorProto.BFLOAT16, dims=[5], **field)
        g.check("Mul", x, g.op("Cast", tensor, to=FLOAT), expected=g.feeds[x] * signed)


@cases.at(13)
def constant_nodes(g):
    x = g.input(2, 3)
    g.check("Add", x, g.op("Identity", g.op("Constant", value=numpy_helper.from_array(g.random(3)))))
    g.check("Add", x, g.op("Constant", value_float=1.5))
    g.check("Add", x, g.op("Constant", value_floats=[1.0, 2.0, 3.0]))
    g.check("Gather", x, g.op("Constant", value_int=1))
    g.check("Reshape", x, g.op("Constant", value_ints=[3, 2]))


@cases.at(17)
def half_precision_model(g):
    values, weight = g.random(2, 3, 4, 4).astype(np.float16), g.random(5, 3, 1, 1).astype(np.float16)
    y = g.op("Relu", g.op("Conv", g.feed(values), weight))
    exact = np.maximum(np.einsum("nchw,kc->nkhw", np.float32(values), np.float32(weight[:, :, 0, 0])), 0)
    g.output(y, exact.astype(np.float16), TensorProto.FLOAT16)
    g.check("Cast", y, to=FLOAT, expected=exact)


@cases.at(17)
def bytes_as_input(g):
    x = g.feed(g.rng.integers(0, 256, (2, 5, 4, 3), np.uint8))
    planes = g.op("Cast", g.op("Transpose", x, perm=[0, 3, 1, 2]), to=FLOAT)
    g.check("Conv", g.op("Div", planes, 255.0), g.weight(4, 3, 3, 3))
    g.check("Cast", x, to=FLOAT)


def small_network(g):
    x = g.input(1, 4, 5, 5)
    y = g.op("Relu", g.op("Conv", x, g.weight(4, 4, 3, 3), g.weight(4), pads=[1] * 4))
    g.check("Conv", g.op("Add", y, x), g.weight(2, 4, 1, 1))


def edited(g, edit):
    """Changes the file, and not the model that ONNX Runtime sees."""

    def write(model, path):
        copy = onnx.ModelProto()
        copy.CopyFrom(model)
        edit(copy, path)
        path.write_bytes(copy.SerializeToString())

    g.write = write


@cases.at(17)
def untidy_graph(g):
    def edit(model, _):
        graph = model.graph
        graph.node.reverse()
        for tensor in graph.initializer:
            graph.input.insert(0, helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        graph.initializer.append(helper.make_tensor("unused", TensorProto.STRING, [1], [b"text"]))
        graph.node.append(helper.make_node("Tanh", ["x0"], ["dead"], domain="ai.onnx", _note=1))
        graph.output[0].CopyFrom(helper.make_tensor_value_info(graph.output[0].name, FLOAT, ["made_up", 7]))
        graph.input[-1].type.tensor_type.ClearField("shape")
        for node in graph.node:
            for attribute in node.attribute:
                attribute.ClearField("type")
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))

    small_network(g)
    edited(g, edit)


@cases.at(17)
def newest_opset(g):
    small_network(g)
    edited(g, lambda model, _: setattr(model.opset_import[0], "version", onnx.defs.onnx_opset_version()))


def move_outside(tensor, **entries):
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))


@cases.at(17)
def external_data(g):
    def edit(model, path):
        *shared, alone = model.graph.initializer
        data = b"odd"
        for tensor in reversed(shared):
            offset, data = len(data), data + tensor.raw_data
            move_outside(tensor, location="./model..data", offset=offset, length=len(tensor.raw_data))
        (path.parent / "model..data").write_bytes(data)
        (path.parent / "inner").mkdir()
        (path.parent / "inner/alone").write_bytes(alone.raw_data)
        move_outside(alone, location="inner/alone")

    small_network(g)
    edited(g, edit)


@cases.at(17)
def hugging_face_cache(g):
    def edit(model, path):
        blobs = path.parent.parent / "blobs"
        blobs.mkdir()
        (blobs / "1f").write_bytes(model.graph.initializer[0].raw_data)
        move_outside(model.graph.initializer[0], location="model.onnx_data")
        (path.parent / "model.onnx_data").symlink_to("../blobs/1f")
        path.symlink_to("../blobs/2e")

    small_network(g)
    edited(g, edit)
