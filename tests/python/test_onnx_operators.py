"""Compares inferred shapes with the reference outputs of the onnx package's own operator test cases.

Run this file as a script to print the coverage counts.
"""

import collections
import json
import re
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_node
from running import SIM

# Their first input decides the shape of their output, so it is passed as a constant, like the other shape inputs.
SHAPED_BY_FIRST_INPUT = re.compile(r"test_(range|constantofshape|\w+window|melweightmatrix|if|loop|nonzero)")
MAX_CONSTANT_ELEMENTS = 64
UNSUPPORTED = re.compile("operator is unknown|older than the minimum|requires opset 9|at most 3 are modeled")


def to_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def add_constant(graph, name, value):
    if value is None:
        graph.node.insert(0, make_node("Optional", [], [name]))
    elif isinstance(value, list):
        items = [add_constant(graph, f"{name}.{index}", item) for index, item in enumerate(value)]
        graph.node.insert(0, make_node("SequenceConstruct", items, [name]))
    else:
        graph.initializer.append(onnx.numpy_helper.from_array(to_array(value), name))
    return name


def add_probe(graph, tensor, name):
    """A layer whose shape is 2, and then each size of the tensor plus one, so that no axis is empty."""
    graph.node.extend(
        [
            make_node("Shape", [tensor], [f"{name}.shape"]),
            make_node("Add", [f"{name}.shape", "probe.one"], [f"{name}.sizes"]),
            make_node("Concat", ["probe.two", f"{name}.sizes"], [f"{name}.all"], axis=0),
            make_node("Expand", ["probe", f"{name}.all"], [name]),
            make_node("Relu", [name], [f"{name}.kernel"]),  # A graph of views alone has nothing to predict.
        ]
    )
    graph.output.add().name = f"{name}.kernel"


def prepare_case(case):
    """The case's model with no declared output shapes, and the shape that each probe must have."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph = model.graph
    inputs, outputs = case.data_sets[0]
    graph_inputs = [onnx.helper.make_tensor_value_info("probe", onnx.TensorProto.FLOAT, [1])]
    for index, (declared, value) in enumerate(zip(graph.input, inputs, strict=False)):
        is_tensor = value is not None and not isinstance(value, list)
        is_data = is_tensor and (index == 0 or to_array(value).size > MAX_CONSTANT_ELEMENTS)
        if is_data and not SHAPED_BY_FIRST_INPUT.match(case.name):
            element_type = declared.type.tensor_type.elem_type or onnx.TensorProto.FLOAT
            graph_inputs.append(onnx.helper.make_tensor_value_info(declared.name, element_type, to_array(value).shape))
        else:
            add_constant(graph, declared.name, value)
    del graph.input[:]
    del graph.value_info[:]
    graph.input.extend(graph_inputs)
    add_constant(graph, "probe.one", np.array([1]))
    add_constant(graph, "probe.two", np.array([2]))

    tensors = []
    for declared, value in zip(graph.output, outputs, strict=False):
        declared.ClearField("type")
        for index, item in enumerate(value if isinstance(value, list) else []):
            name = f"{declared.name}.item{index}"
            graph.node.append(
                make_node("SequenceAt", [declared.name, add_constant(graph, f"{name}.at", index)], [name])
            )
            tensors.append((name, item))
        if value is not None and not isinstance(value, list):
            tensors.append((declared.name, value))
    expected = {}
    for tensor, value in tensors:
        add_probe(graph, tensor, f"probe{len(expected)}")
        expected[f"probe{len(expected)}"] = [2, *(size + 1 for size in to_array(value).shape)]
    return model, expected


def check_case(case, directory):
    model, expected = prepare_case(case)
    path, saved = directory / "case.onnx", directory / "case.json"
    path.write_bytes(model.SerializeToString())
    command = [SIM, "predict", "--net", path, "--gpu", "h100", "--save-net", saved]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if process.returncode == 0:
        shapes = {layer["name"]: layer.get("shape") for layer in json.loads(saved.read_text())["layers"]}
        actual = {name: shapes.get(name) for name in expected}
        return "agrees" if actual == expected else f"{actual} is not {expected}"
    if UNSUPPORTED.search(process.stderr):
        return "unsupported"
    return (
        "depends on data" if "selected element count" in process.stderr else f"{process.returncode}: {process.stderr}"
    )


def collect_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some references divide by zero on purpose.
        return collect_testcases(None)


def check_all_cases(directory):
    return {case.name: check_case(case, directory) for case in collect_cases()}


def test_shapes_agree_for_every_supported_operator(tmp_path):
    actual = check_all_cases(tmp_path)
    assert {
        name: text for name, text in actual.items() if text not in ("agrees", "unsupported", "depends on data")
    } == {}
    assert list(actual.values()).count("agrees") >= 0.9 * len(actual)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        print(onnx.__version__, collections.Counter(check_all_cases(Path(directory)).values()))
