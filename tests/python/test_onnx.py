"""Imports ONNX graphs that are written node by node, and the shared models if they are present."""

import collections
import subprocess
import sys

import onnx
import onnx.parser
import pytest
from running import ROOT, SIM, run_json, run_sim

SHARED = ROOT.parent / "shared/nets/onnx"
VIEWS = {"reshape", "transpose", "slice", "expand", "flatten"}


@pytest.fixture
def save_model(tmp_path):
    """Saves a graph in ONNX's text form. Inputs whose names are in capitals become weights, with no data."""

    def save(text, opset=18):
        imports = f'["": {opset}, "com.microsoft": 1, "mine": 1]'
        model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: {imports}> {text}")
        for weight in model.graph.input:
            if weight.name.isupper():
                tensor = weight.type.tensor_type
                sizes = [axis.dim_value for axis in tensor.shape.dim]
                model.graph.initializer.add(name=weight.name, data_type=tensor.elem_type, dims=sizes)
        path = tmp_path / "model.onnx"
        path.write_bytes(model.SerializeToString())
        return path

    return save


def predict_model(path, flags=""):
    return run_json(f"predict --gpu h100 {flags} --net", path)


def get_error(path, flags=""):
    return run_sim(f"predict --gpu h100 {flags} --net", path, status=1).stderr


def get_kernel_types(result):
    return [layer["type"] for layer in result["layers"] if layer["type"] not in VIEWS]


def get_output_shape(result):
    return result["layers"][-1]["output_shape"]


@pytest.mark.parametrize(
    ("graph", "multiply_adds"),
    [
        ("(float[1,3,2,2] x, float[3,1,2,2] W) => (y) { y = ConvTranspose<strides=[2,2]>(x, W) }", 48),
        (
            """(float[2,4,8,8] x, float[4,1,3,3] W) => (y) {
                y = ConvTranspose<group=4, strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, W) }""",
            4608,
        ),
        ("(float[2,3] a, float[4,3,5] b) => (y) { y = MatMul(a, b) }", 120),
        ("(float[1,2,10] x, float[5,2,3] W) => (y) { y = Conv(x, W) }", 8 * 5 * 2 * 3),
        ('(float[2,3,4] a, float[2,5,4] b) => (y) { y = Einsum<equation="bik,bjk->bji">(a, b) }', 2 * 3 * 4 * 5),
    ],
)
def test_multiply_add_counts_match_the_closed_form(save_model, graph, multiply_adds):
    assert predict_model(save_model("g " + graph))["total"]["flops"] == 2 * multiply_adds


def test_an_lstm_counts_its_matmuls(save_model):
    graph = "g (float[100,1,64] x, float[1,256,64] W, float[1,256,64] R) => (y) { y = LSTM<hidden_size=64>(x, W, R) }"
    for batch in (1, 3):
        flops = predict_model(save_model(graph), f"--batch {batch}")["total"]["flops"]
        gates = flops / batch - 2 * 3_276_800
        assert 0 <= gates < 100 * 64 * 64


def test_symbolic_axes_are_bound_or_named(save_model):
    path = save_model("""g (float[N, seq, 8] x, float[N, past, 8] p, float[N, total, 8] t) => (y) {
        all = Concat<axis=1>(p, x)
        y = Add(all, t) }""")
    assert "--seq-len N --dim 'past=N'" in get_error(path)
    assert "did you mean 'past'" in get_error(path, "--seq-len 2 --dim pats=5")
    assert get_output_shape(predict_model(path, "--batch 3 --seq-len 2 --dim past=5")) == [3, 7, 8]
    assert get_kernel_types(predict_model(path, "--seq-len 2 --dim past=0")) == ["add"]


def test_a_fixed_batch_is_traced_through_reshapes_and_constants(save_model):
    path = save_model("""g (float[2,6,8] x, float[2,1,8] TOKEN) => (y)
        <int64[3] merged = {7, 8, 2}, int64[2] rows = {14, 8}> {
        tokens = Concat<axis=1>(TOKEN, x)
        steps = Transpose<perm=[1,0,2]>(tokens)
        flat = Reshape(steps, rows)
        y = Reshape(flat, merged) }""")
    assert get_output_shape(predict_model(path)) == [7, 8, 2]
    assert get_output_shape(predict_model(path, "--batch 5")) == [7, 20, 2]


def test_a_batch_that_cannot_change_is_refused(save_model):
    path = save_model("g (float[2,4] x, float[2,3] W) => (y) { y = Gemm<transA=1>(x, W) }")
    assert get_output_shape(predict_model(path)) == [4, 3]
    assert "at batch 4, layer 'y' fails" in run_sim("predict --gpu h100 --net", path).stderr
    assert "fixed at 2" in get_error(path, "--batch 3")


def test_shapes_that_depend_on_data_come_from_flags(save_model):
    path = save_model("g (float[1,9] x, int64[1] k) => (y) { top, at = TopK(x, k)  y = NonZero(top) }")
    assert "--dim 'k=N'" in get_error(path)
    assert "--dim selected=N" in get_error(path, "--dim k=4")
    assert get_output_shape(predict_model(path, "--dim k=4 --dim selected=3")) == [2, 3]


def test_branches_loops_and_functions_are_inlined(save_model):
    path = save_model("""g (float[1,8] x, bool deep, float[8,8] W) => (y) <int64 trips = {3}> {
        start = If(deep) <then_branch = a () => (t) { u = Exp(x)  t = Tanh(u) },
                          else_branch = b () => (e) { e = Neg(x) }>
        end = Loop(trips, , start) <body = c (i, go, v) => (go, w) { w = MatMul(v, W) }>
        y = mine.Along<which=1>(end, end) }
        <domain: "mine", opset_import: ["": 18]> Along <which> (p, q) => (r) {
            r = Concat<axis: int = @which>(p, q) }""")
    result = predict_model(path)
    assert get_kernel_types(result) == ["exp", "tanh", "linear", "linear", "linear", "concat"]
    assert result["total"]["parameters"] == 64
    assert get_output_shape(result) == [1, 16]
    assert "'then' branch" in run_sim("predict --gpu h100 --net", path).stderr
    assert get_kernel_types(predict_model(path, "--dim deep=0 --dim end=1")) == ["neg", "linear", "concat"]


@pytest.mark.parametrize(
    "nodes",
    [
        """q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  w = DequantizeLinear(W, s)  y = MatMul(d, w)""",
        "q = QuantizeLinear(x, s, z)  p = QLinearMatMul(q, s, z, W, s, z, s, z)  y = DequantizeLinear(p, s, z)",
        "q, scale, zero = DynamicQuantizeLinear(x)  p = MatMulInteger(q, W, zero)  y = Cast<to=1>(p)",
    ],
)
def test_each_quantized_form_runs_in_int8(save_model, nodes):
    path = save_model(f"g (float[64,32] x, int8[32,16] W) => (y) <float s = {{1}}, int8 z = {{0}}> {{ {nodes} }}")
    result = predict_model(path)
    assert result["scenario"]["dtype"] == "int8"
    assert [layer["flops"] for layer in result["layers"] if layer["type"] == "linear"] == [2 * 64 * 32 * 16]
    assert result["total"]["parameters"] == 32 * 16


def test_grouped_query_attention_reads_a_cache_of_its_own_heads(save_model):
    def count_read_bytes(kv_heads):
        inputs = f"float16[8,1,4096] q, float16[8,1,{kv_heads * 128}] k, float16[8,{kv_heads},8191,128] past"
        path = save_model(f"""g ({inputs}) => (y) {{
            y = com.microsoft.GroupQueryAttention<num_heads=32, kv_num_heads={kv_heads}>(q, k, k, past, past) }}""")
        layers = predict_model(path, "--dtype fp16 --attention flash")["layers"]
        return next(layer["dram_read_bytes"] for layer in layers if layer["type"] == "attention")

    assert count_read_bytes(8) == pytest.approx(2 * 8 * 8 * 8192 * 128 * 2, rel=0.1)
    assert count_read_bytes(32) == pytest.approx(4 * count_read_bytes(8), rel=0.1)


def test_an_unknown_operator_is_estimated_and_named(save_model):
    graph = "g (float[n,1024] x) => (y) {} {{ odd = mine.Odd(x)  y = Relu(odd) }}"
    undeclared = save_model(graph.format(""))
    assert "value_info" in get_error(undeclared)
    assert get_output_shape(predict_model(undeclared, "--dim odd.0=1 --dim odd.1=7 --batch 4")) == [4, 7]
    path = save_model(graph.format("<float[n,2048] odd>"))
    odd = predict_model(path, "--batch 4")["layers"][0]
    assert (odd["type"], odd["output_shape"]) == ("unknown", [4, 2048])
    assert odd["gpu_time_us"] > 0
    assert "mine.Odd" in run_sim("predict --gpu h100 --net", path).stderr


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("(float[1,4] x) => (y) { a = Add(x, y)  y = Relu(a) }", "cycle"),
        ("(float[1,4] x) => (y) { y = Add(x, absent) }", "input 'absent' has no producer"),
        ("(float[1,8,8,3] x, float[4,3,3,3] W) => (y) { y = Conv(x, W) }", "channel mismatch"),
        ("(float[1,4] x, float[5,2] W) => (y) { y = MatMul(x, W) }", "in_features is 5"),
        ("(float[1,4000000000,4000000000] x) => (y) { y = Relu(x) }", "too large"),
        (
            "(float[1,4] x) => (y) <int64[2] to = {3, -1}> { y = Reshape(x, to) }",
            "input shape 1x4 (4 elements) is not divisible",
        ),
        (
            "(float[1,4] x) => (y) <int64 n = {99999999}> { y = Loop(n, , x) <body = b (i, c, v) => (c, v) { }> }",
            "limit of 500000 nodes",
        ),
    ],
)
def test_an_invalid_graph_gets_one_clear_error(save_model, graph, message):
    text = get_error(save_model("g " + graph))
    assert message in text
    assert "model.onnx" in text
    assert text.count("\n") == 1


@pytest.mark.parametrize(
    ("graph", "parameter_count"),
    [
        (
            """(float[batch,3,8,8] x, float[4,3,3,3] w, float[4] b, float[5,144] v, float[5] c) => (y) {
                t = Conv(x, w, b)  f = Flatten(t)  y = Gemm<transB=1>(f, v, c) }""",
            4 * 27 + 4 + 5 * 144 + 5,
        ),
        (
            """(int64[2,7] tokens, float[2,7,6] state, float[50,6] table, float[9,6] w, float[9] b) => (y) {
                e = Gather(table, tokens)  s = Add(e, state)  wt = Transpose(w)  t = MatMul(s, wt)  y = Add(t, b) }""",
            50 * 6 + 9 * 6 + 9,
        ),
        ("(float[2,6] x, float[6,6] W, float[6,9] keys) => (y) { t = MatMul(x, W)  y = MatMul(t, keys) }", 36),
    ],
)
def test_weights_that_are_graph_inputs_count_as_parameters(save_model, graph, parameter_count):
    assert predict_model(save_model("g " + graph), "--mode training")["total"]["parameters"] == parameter_count


def test_a_weight_that_the_export_omitted_names_export_params(save_model):
    assert "export_params=True" in get_error(save_model("g (float[2,6] x) => (y) { y = MatMul(x, w) }"))


@pytest.mark.parametrize("patch_count", [4, 64, 1000])
def test_the_leading_axis_need_not_accept_size_one(save_model, patch_count):
    path = save_model(
        """g (float[patches,12] x, float[12,16] W, float[64,8] V) => (y) <int64[2] to = {-1, 64}> {
            t = MatMul(x, W)  m = Reshape(t, to)  y = MatMul(m, V) }"""
    )
    flops = predict_model(path, f"--dim patches={patch_count}")["total"]["flops"]
    assert flops == 2 * patch_count * 12 * 16 + 2 * (patch_count // 4) * 64 * 8
    assert "--dim 'patches=N'" in get_error(path)


def test_a_fraction_of_the_leading_axis_is_exact(save_model):
    path = save_model(
        """g (float[rows,12] x) => (y) <int64[1] zero = {0}, int64[1] end = {1000000000}, int64[1] step = {8}> {
            s = Slice(x, zero, end, zero, step)  y = Relu(s) }"""
    )
    assert get_output_shape(predict_model(path, "--dim rows=64")) == [8, 12]
    assert "fixed at 1" in get_error(path, "--batch 64")


@pytest.mark.parametrize(
    ("inputs", "node"),
    [
        ("float[8,8,1,128] update, int64[8] index", "TensorScatter(cache, update, index)"),
        ("float[8,8,1,128] update, int64[8,8,1,128] index", "ScatterElements<axis=2>(cache, index, update)"),
        ("float[8,8,128] update, int64[8,8,3] index", "ScatterND(cache, index, update)"),
    ],
)
def test_a_cache_update_does_not_depend_on_the_cache_length(save_model, inputs, node):
    def predict_time_us(length):
        path = save_model(f"g (float[8,8,{length},128] cache, {inputs}) => (y) {{ y = {node} }}", opset=24)
        return predict_model(path)["total"]["gpu_time_us"]

    assert predict_time_us(16384) == pytest.approx(predict_time_us(1024))


def test_a_scatter_copies_a_destination_that_is_read_again(save_model):
    path = save_model(
        """g (float[8,4096,128] x, float[8,128] update, int64[8,2] index) => (y) {
            s = ScatterND(x, index, update)  y = Add(s, x) }"""
    )
    scatter = next(layer for layer in predict_model(path)["layers"] if layer["type"] == "scatter")
    assert scatter["dram_read_bytes"] >= 8 * 4096 * 128 * 4


@pytest.mark.parametrize(
    ("bias", "last_node", "is_restored"),
    [
        ("onnx::Conv_7", "Relu(t)", True),
        ("conv.weight_bias", "Relu(t)", True),
        ("ConvBnFusion_BN_B_bn.bias", "Relu(t)", True),
        ("Conv2D_bias_fused_bn", "Relu(t)", True),
        ("b17", "Add(t, r)", True),
        ("b17", "Relu(t)", False),
        ("conv.bias", "Add(t, r)", False),
    ],
)
def test_training_restores_folded_batch_norms(save_model, bias, last_node, is_restored):
    graph = f"""g (float[2,8,16,16] x, float[8,8,1,1] W, float[8] "{bias}") => (y) {{
        r = Relu(x)  t = Conv(r, W, "{bias}")  y = {last_node} }}"""
    notes = predict_model(save_model(graph), "--mode training")["notes"]
    assert any("batch norm" in note for note in notes) == is_restored


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared ONNX files")
@pytest.mark.parametrize(("stem", "name"), [("resnet18", "resnet18"), ("mobilenetv2", "mobilenet_v2")])
def test_a_folded_export_trains_like_the_built_in(stem, name):
    flags = "--mode training --batch 64"
    actual = predict_model(SHARED / f"{stem}-extdata-missing.onnx", flags)["total"]
    expected = predict_model(name, flags)["total"]
    assert actual["peak_memory_bytes"] == pytest.approx(expected["peak_memory_bytes"], rel=0.03)
    assert actual["gpu_time_us"] == pytest.approx(expected["gpu_time_us"], rel=0.03)


def test_a_model_without_weights_takes_the_type_of_its_inputs(save_model):
    assert predict_model(save_model("g (float16[2,8] x) => (y) { y = Relu(x) }"))["scenario"]["dtype"] == "fp16"


def test_nodes_may_be_out_of_order(save_model):
    assert get_kernel_types(predict_model(save_model("g (float[1,4] x) => (y) { y = Relu(a)  a = Exp(x) }"))) == [
        "exp",
        "relu",
    ]


def test_a_truncated_file_is_refused(save_model):
    path = save_model("g (float[1,3,8,8] x, float[4,3,3,3] W) => (y) { y = Conv(x, W) }")
    content = path.read_bytes()
    for length in (2, 30, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:length])
        assert "export it again" in get_error(path)


def encode_field_header(number, size):
    """The key and the length of a protobuf field of `size` bytes."""
    groups = [(size >> shift) & 127 for shift in range(0, size.bit_length(), 7)]
    return bytes([number << 3 | 2, *(group | 128 for group in groups[:-1]), groups[-1]])


def test_two_gigabytes_of_weights_are_not_read(save_model):
    layers, width = 480, 1024
    chain = " ".join(f"x{index + 1} = MatMul(x{index}, w{index})" for index in range(layers))
    path = save_model(f"g (float[1,{width}] x0) => (x{layers}) {{ {chain} }}")
    model = onnx.load(path)
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    size = 4 * width * width
    tensors = [onnx.TensorProto(name=f"w{index}", dims=[width, width], data_type=1) for index in range(layers)]
    headers = [tensor.SerializeToString() + encode_field_header(9, size) for tensor in tensors]
    headers = [encode_field_header(5, len(header) + size) + header for header in headers]
    with path.open("wb") as file:  # The weights are holes in a sparse file.
        file.write(
            model.SerializeToString()
            + encode_field_header(7, len(graph) + sum(len(header) + size for header in headers))
            + graph
        )
        for header in headers:
            file.write(header)
            file.seek(size, 1)
        file.truncate()
    assert predict_model(path)["total"]["parameters"] == layers * width * width

    # A fresh interpreter starts the command, since a child's peak memory begins at its parent's.
    report = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); print(resource.getrusage(-1).ru_maxrss)"
    command = [sys.executable, "-c", report, SIM, "predict", "--gpu", "h100", "--net", path]
    peak_kib = int(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1])
    assert peak_kib < 100 * 1024


@pytest.mark.parametrize("path", sorted(SHARED.glob("*.onnx")), ids=lambda path: path.stem)
def test_each_shared_file_predicts_with_no_unknown_operator(path):
    sizes = "--seq-len 8 --dim past_seq_len=4" if path.stem.startswith("tiny") else ""
    one, five = predict_model(path, sizes), predict_model(path, f"{sizes} --batch 5")
    assert "unknown" not in get_kernel_types(one)
    assert five["total"]["flops"] == pytest.approx(5 * one["total"]["flops"], rel=0.01)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared ONNX files")
def test_resnet50_as_onnx_equals_the_built_in():
    def sum_by_type(net, key):
        sums = collections.Counter()
        for layer in run_json("predict --gpu v100 --batch 32 --net", net)["layers"]:
            sums[layer["type"]] += layer[key]
        return sums

    path = SHARED / "light-resnet50.onnx"
    assert sum_by_type(path, "flops")["conv"] == 32 * 8_174_272_512
    built_in, imported = sum_by_type("resnet50", "gpu_time_us"), sum_by_type(path, "gpu_time_us")
    assert imported.total() - imported["softmax"] == pytest.approx(built_in.total(), rel=0.02)
