"""Writes each fuzzer's first inputs to FOLDER/NAME/seeds, and the words that its reader knows to FOLDER/NAME/words.

Small inputs run fast, so long files are cut into pieces that are valid alone. ../shared adds more, if present.
"""

import csv
import gzip
import json
import re
import sys
from pathlib import Path

from test_onnx_operators import collect_cases, prepare_case

ROOT = Path(__file__).resolve().parents[2]
TARGETS = {}


def register_seeds(*sources):
    """Registers `generate_NAME_seeds` for the fuzzer NAME. Its dictionary is the string literals of `sources`."""
    return lambda seeds: TARGETS.setdefault(
        seeds.__name__.removeprefix("generate_").removesuffix("_seeds"), (seeds, sources)
    )


def read_texts(pattern):
    paths = sorted(ROOT.glob(pattern))
    assert paths or pattern.startswith("../shared"), f"no file matches {pattern}"
    return [path.read_text() for path in paths]


def sample_rows(text, head, rows=3, count=12):
    """The first lines of a table, with a few rows from each part of it."""
    lines = text.splitlines(keepends=True)
    for start in range(head, len(lines), max(rows, len(lines) // count)):
        yield "".join(lines[:head] + lines[start : start + rows])


@register_seeds("calibration/coefficients/*.cpp")
def generate_calibration_file_seeds():
    [table] = read_texts("calibration/fitted/coefficients.csv")
    names = sorted({row["coefficient"] for row in csv.DictReader(table.splitlines())})
    head = 'format_version = 1\nsources = ["a"]\ngpus = ["t4"]\nframework = "pytorch"\nrows = 9\n[factors."gpu t4"]\n'
    yield from sample_rows(head + "".join(f'"{name}" = 1.1\n' for name in names), head=6, rows=10, count=len(names))
    yield from read_texts("tests/fixtures/*/calibration*.toml")


@register_seeds("hardware/gpu_file.cpp")
def generate_gpu_file_seeds():
    return read_texts("hardware/gpus/*.toml")


@register_seeds("sim/importers/network_f*", "sim/graph/operators/*.hpp")
def generate_network_file_seeds():
    window = {"kernel": [3, 3], "stride": 2, "pad": 1, "pad_end": 2, "dilation": 1}
    layers = {
        "conv": {
            "out_channels": 8,
            "groups": 2,
            "bias": True,
            "transposed": False,
            "folded_batch_norm": True,
            **window,
        },
        "max_pool avg_pool": {"ceil": True, **window},
        "avg_pool": {"output": 2},
        "linear": {"out_features": 8, "count": 2, "weight_dtype": "int4", "bytes_per_weight": 0.6},
        "scatter": {"inputs": [1, 0, 1], "in_place": True, "is_cache": True},
        "unknown": {"shape": ["batch", 8], "flops": "99999*batch"},
        "experts": {"experts": 4, "top_k": 2, "out_features": 8},
        "embedding embedding_bag": {"rows": 9, "features": 8},
        "attention": {"inputs": [0, 1, 1], "causal": True, "window": 4, "cached": 2},
        "matmul add where gated_activation concat": {"inputs": [0, 1]},
        "batch_norm instance_norm local_response_norm loss flatten sort dropout rope": {},
        "group_norm": {"groups": 2},
        "layer_norm rms_norm softmax": {"axis": 2},
        "sum variance argmax": {"axes": [1, 3], "keep_axes": True},
        "reshape slice expand copy gather weight unknown": {"shape": ["1*batch", 4, 8, 8]},
        "transpose": {"order": [0, 2, 1, 3]},
        "resize": {"scale": 2, "autocast": "bf16", "checkpoint": 1},
        "all_reduce all_gather": {"gpus": 2},
        "lstm gru": {"hidden": 8, "bidirectional": True},
    }
    for types, keys in layers.items():
        for name in types.split():
            first = {"type": "input", "shape": ["batch", "seq_len", 8] if "hidden" in keys else ["batch", 4, 8, 8]}
            entries = [first, {"type": "scale"}, {"type": name, **keys}, {"type": "relu"}]
            yield json.dumps({"version": 1, "seq_len": 4, "layers": entries})


@register_seeds("sim/scenario/*.cpp", "sim/support/csv.cpp")
def generate_network_table_seeds():
    yield "net,gpu,framework,dtype,batch,seq_len,generate,time_ms\ngpt2,h100,vllm,fp16,1,16,4,12.5\n"
    yield 'Run 1\r\nNet;GPU;Mode;Input;Time (us)\r\n"alexnet";t4;training;3x99x99;1.234,5\r\n'
    yield 'model,gpu,batch_size,precision,gpu.boost_mhz,latency\nalexnet,t4,"2,048",fp16,2x,10.4 ms\n'


@register_seeds("sim/importers/onnx/**/*.cpp")
def generate_onnx_seeds():
    for case in collect_cases():
        yield prepare_case(case)[0].SerializeToString()
    yield from (path.read_bytes() for path in ROOT.glob("../shared/nets/onnx/*.onnx"))
    yield from (path.read_bytes() for path in ROOT.glob("../shared/cases/*.onnx"))


@register_seeds("calibration/measurements/operator_*.cpp", "models/operator.cpp")
def generate_operator_table_seeds():
    for op in ["conv", "max_pool", "batch_norm_training", "rope"]:
        yield f"op,pass,n,c,d,h,w,k,t,r,s,groups,stride_h,pad_w,dilation_h\n{op},forward,2,8,1,9,9,8,1,3,3,1,1,1,1\n"
    yield 'op,batch_size,in_channels,h,w,out_channels,kernel_size,stride,time\nconv,8,32,56,56,64,3x3,"(2, 1)",1 ms\n'
    yield "op;dtype;batch;m;n;k;clock_mhz;time (ms)\nmatmul;fp16;2;64;64;64;900;0,5\n"
    yield "op|dtype|batch|q_len|kv_len|heads|kv_heads|head_dim|window|causal\nattention|bf16|2|8|64|4|2|64|9|1\n"
    yield "op\trows\tcols\tgpus\tbytes\nsum\t8\t8\nsoftmax\t8\t8\nall_gather\t\t\t4\t1024\n"
    for table in read_texts("../shared/measurements/ops/*.csv"):
        yield from sample_rows(table, head=1, rows=1)


@register_seeds("calibration/profiles/*.cpp", "sim/support/csv.cpp")
def generate_profile_table_seeds():
    yield "My run\nLayer;Time [ms];Pass\nfeatures.0;1,5;bwd\nTotal;1,5;\n"
    yield "Time (%),Total Time (ns),Instances,Avg (ns),Name\n60.0,1200,2,600.0,_Z4gemmPf\n"
    yield 'ID,Kernel Name,Metric Name,Metric Unit,Metric Value\n0,gemm,gpu__time_duration.sum,usecond,"1,200.5"\n'
    yield 'ID,Kernel Name,Metric Name,Metric Unit,Metric Value\n0,k,Duration,ns,1.200\n0,k,Achieved Occupancy,%,"4,5"\n'
    for table in read_texts("calibration/tables/*.txt") + read_texts("../shared/profiles/nsight/*.csv"):
        yield table
        yield from sample_rows(table, head=12, rows=6, count=4)


@register_seeds("calibration/profiles/trace/*.cpp", "sim/importers/pytorch/*.cpp")
def generate_pytorch_trace_seeds():
    shapes = {"Input Dims": [[4, 8], [2, 8], [2]], "Input type": ["float"] * 3, "Input Strides": [[8, 1], [1, 2], [1]]}
    operators = {("aten::linear", ""): shapes}
    types = {"Input type": ["float", "float", "long int"], "Group size": 4}
    for name in ["c10d::_allgather_base_", "nccl:all_reduce", "_C_cache_ops::reshape_and_cache", "fbgemm::embedding"]:
        operators[name, ""] = {"Input Dims": [[8, 2, 4], [90, 16, 2, 4], [8]], **types}
    for path in ROOT.glob("../shared/profiles/pytorch/*.gz"):
        text = gzip.decompress(path.read_bytes()).decode(errors="replace")
        for name, args in re.findall(r'"name": "(aten::\w+)",[^{}]*"args": (\{[^{}]*"Input Dims"[^{}]*\})', text):
            arguments = json.loads(args)
            operators[name, str(arguments.get("Input type"))] = arguments
    for (name, _), arguments in operators.items():
        events = [("user_annotation", "ProfilerStep#1", 0, 99, {}), ("cpu_op", name, 5, 20, arguments)]
        events += [("cuda_runtime", "cudaLaunchKernel", 9, 5, {"correlation": 1})]
        events += [("kernel", "sgemm", 30, 8, {"correlation": 1, "device": 0})]
        keys = ["cat", "name", "ts", "dur", "args"]
        entries = [{"ph": "X", "tid": 1, **dict(zip(keys, event, strict=True))} for event in events]
        yield json.dumps({"deviceProperties": [{"id": 0, "name": "Tesla T4"}], "traceEvents": entries})


@register_seeds("sim/scenario/*.cpp", "hardware/gpu_file.cpp", "models/operator.cpp")
def generate_settings_seeds():
    yield "net=alexnet,gpu=t4|v100,batch=1..8:x2,input=3x99x99,conv-algo=feat*:fft,workspace-limit=1MiB,streams=2"
    yield "net=alexnet,gpu=a100,mode=training,dtype=amp-fp16,fuse,pad-channels=8,data-parallel=2..8:2,gpu.l2_mib=2x"
    yield "net=gpt2,gpu=RTX 4090,host=2x,gpus-per-node=2,data-parallel=4,mode=training,activation-checkpointing=full"
    yield "net=gpt2,gpu=h100,framework=pytorch@2.6,compile,dtype=torch.bfloat16,network-gbit-per-s=100"
    yield "net=gpt2,gpu=h100,seq-len=16,generate=4,tensor-parallel=2,weight-dtype=int4,gpu.sm_count=9,framework=vllm"


@register_seeds("sim/importers/huggingface/*.cpp")
def generate_transformer_config_seeds():
    sizes = {"num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 4, "intermediate_size": 96}
    for name in re.findall(
        r'(?:model_type = |make_alias\(\w+, )"([\w-]+)"', *read_texts("sim/importers/huggingface/family.cpp")
    ):
        yield json.dumps({"model_type": name, "vocab_size": 99, "max_position_embeddings": 32, **sizes})
    integers = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32}
    for quantization in [
        {"quant_method": "fp8", "weight_block_size": [16, 16], "ignore": ["re:.*[kv]_proj$", "model.layers.*.mlp"]},
        {"quant_method": "gptq", "bits": 3, "group_size": -1, "dynamic": {"-:.*up_proj": {}, "+:.*mlp": {"bits": 8}}},
        {"quant_algo": "MIXED_PRECISION", "quantized_layers": {"model.layers.0.mlp": {"quant_algo": "NVFP4"}}},
        {"config_groups": {"a": {"targets": ["Linear"], "weights": integers}}, "kv_cache_scheme": {"num_bits": 8}},
    ]:
        yield json.dumps({"model_type": "llama", "vocab_size": 99, **sizes, "quantization_config": quantization})
    yield from read_texts("../shared/nets/hf/*.json")


@register_seeds("calibration/profiles/trtexec*.cpp")
def generate_trtexec_seeds():
    tensors = [{"Dimensions": [-1, 8, 10, 10], "Format/Datatype": "Half"}]
    conv = {"Name": "c", "ParameterType": "Convolution", "Inputs": tensors, "Outputs": tensors, "Kernel": [1, 1]}
    conv["Outputs"] = [{"Dimensions": [-1, 8, 10, 10], "Format": "Row major linear", "Datatype": "Half"}]
    described = [json.loads(text)["Layers"] for text in read_texts("../shared/profiles/trtexec/*.layers.json")]
    meta = json.dumps({"performance_summary": {"GPU Compute Time": [1, 2, 1.5, 1.5, 2]}})
    for layer in [conv, *(layer for layers in described for layer in layers)]:
        times = [{"count": 2}, {"name": layer["Name"], "timeMs": 0.5, "averageMs": 0.25}]
        yield "\f".join([json.dumps(times), json.dumps({"Layers": [layer]}), meta])


if __name__ == "__main__":
    for name, (seeds, sources) in TARGETS.items():
        directory = Path(sys.argv[1], name, "seeds")
        directory.mkdir(parents=True, exist_ok=True)
        for index, seed in enumerate(seeds()):
            (directory / str(index)).write_bytes(seed if isinstance(seed, bytes) else seed.encode())
        words = {
            word
            for source in sources
            for text in read_texts(source)
            for word in re.findall(r'"[-A-Za-z0-9_:. ]{2,40}"', text)
        }
        directory.with_name("words").write_text("\n".join(sorted(words)) + "\n")
