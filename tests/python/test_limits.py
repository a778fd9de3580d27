"""Input past each limit of docs/limits.md is rejected within seconds, in 1 GB of address space."""

import gzip
import json
import resource
import string

import pytest
from running import run_json, run_sim

MIB = 1 << 20
CPU_SECONDS = 5
NET, GPU = "predict --gpu t4 --net", "predict --net alexnet --gpu"
CALIBRATION, OPS, PROFILE = "predict --net alexnet --gpu t4 --calibration", "predict --gpu t4 --ops", "analyze"
INPUT = {"type": "input", "shape": ["batch", 8]}
TRACE = b'{"traceEvents": ['


def set_resource_limits():
    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))  # Unlike a timeout, fair on a busy machine.


def get_error(line, *words, status=1):
    process = run_sim(line, *words, status=status, preexec_fn=set_resource_limits)
    assert not process.stdout
    [message] = [line for line in process.stderr.splitlines() if not line.startswith("[")]  # The others show progress.
    return message


def make_network(*layers, **keys):
    return json.dumps({"version": 1, "layers": layers, **keys}).encode()


def make_config(**keys):
    return json.dumps({"model_type": "gpt2", "n_embd": 64, "n_layer": 2, "n_head": 4, "vocab_size": 99} | keys).encode()


def make_gzip(head, body, mib):
    """A small gzip file that holds `head`, and then that many MiB of `body`."""
    return gzip.compress(head) + gzip.compress(body * (MIB // len(body) + 1)) * mib


def encode_field(number, content):
    """A protobuf field of bytes, with its length in five."""
    length = bytes(len(content) >> shift & 127 | 128 for shift in (0, 7, 14, 21)) + b"\0"
    return bytes([number << 3 | 2] if number < 16 else [number << 3 & 127 | 130, number >> 4]) + length + content


def make_onnx(nodes, others=b""):
    """A model of opset 18 whose graph has an input and an output named x."""
    x = encode_field(1, b"x") + encode_field(
        2, encode_field(1, b"\x08\x01" + encode_field(2, encode_field(1, b"\x08\x01")))
    )
    return (
        b"\x08\x09"
        + encode_field(8, b"\x10\x12")
        + encode_field(7, nodes + encode_field(11, x) + encode_field(12, x))
        + others
    )


def make_nested_graphs(depth):
    """Each is large, as the reader looks into those for weights."""
    return (
        encode_field(1, encode_field(5, encode_field(6, make_nested_graphs(depth - 1))))
        if depth
        else encode_field(2, bytes(9000))
    )


@pytest.mark.parametrize(
    ("line", "head", "limit_mib"),
    [
        (NET, b"{", 32),
        (NET, b"\x08\x09\x32\x80\x80\x80\x40", 128),  # An ONNX file whose doc_string takes 128 MiB.
        (NET, TRACE, 4096),
        (GPU, b"", 1),
        (CALIBRATION, b"", 4),
        (OPS, b"", 512),
        (PROFILE, b"name,time_us\n", 256),
        (PROFILE, TRACE, 4096),
    ],
)
def test_a_file_that_is_too_large(tmp_path, line, head, limit_mib):
    path = tmp_path / "large"
    with path.open("wb") as file:
        file.write(head.ljust(MIB))
        file.truncate((limit_mib + 1) * MIB)  # The rest is sparse, and takes no disk space.
    message = get_error(line, path)
    assert str(path) in message
    assert f"limit of {limit_mib} MiB" in message


CONTENTS = {
    "nested network": (NET, lambda: b'{"layers":' + b"[" * MIB + b"]" * MIB + b"}", "64 deep"),
    "nested trace": (PROFILE, lambda: TRACE + b"[" * MIB, "64 levels"),
    "nested trtexec": (PROFILE, lambda: b'[{"count": 1}, {"averageMs": ' + b"[" * MIB + b"]" * MIB + b"}]", "deep"),
    "nested graphs": (NET, lambda: make_onnx(make_nested_graphs(200)), "nested"),
    "nested functions": (
        NET,
        lambda: make_onnx(
            encode_field(1, encode_field(4, b"f")),
            encode_field(25, encode_field(1, b"f") + encode_field(7, encode_field(4, b"f"))),
        ),
        "32 deep",
    ),
    "nested TOML lists": (GPU, lambda: b"a = " + b"[" * 500_000, "depth"),
    "nested TOML keys": (GPU, lambda: b"a." * 500_000 + b"a = 1", "dots"),
    "nested TOML tables": (CALIBRATION, lambda: b"[" + b"a." * 500_000 + b"a]", "dots"),
    "compressed table": (PROFILE, lambda: make_gzip(b"name,time_us\n", b"a,1\n", 2000), "256 MiB"),
    "compressed event": (PROFILE, lambda: make_gzip(TRACE + b'{"name": "', b"a", 2000), "16 MiB"),
    "compressed events": (PROFILE, lambda: make_gzip(TRACE, b'{"ph":"X","cat":"kernel"},', 2000), "12000000"),
    "compressed trace": (
        PROFILE,
        lambda: make_gzip(TRACE, b'{"ph":"M","name":"%b"},' % (b"a" * 999), 9000),
        "limit of 200",
    ),
    "layers": (NET, lambda: make_network(INPUT, *[{"type": "relu"}] * 1_000_000), "1000000 layers"),
    "nodes": (NET, lambda: make_onnx(b"\x0a\0" * 500_001), "500000 nodes"),
    "nodes in functions": (NET, lambda: make_onnx(b"", encode_field(25, b"\x3a\0" * 400_000) * 40), "1000000 nodes"),
    "blocks": (NET, lambda: make_config(n_layer=10_001), "10000"),
    "width": (NET, lambda: make_config(vocab_size=2**64 - 1), "vocab_size"),
    "axes": (NET, lambda: make_network({"type": "input", "shape": ["batch"] + [1] * 8}), "8 axes"),
    "elements": (NET, lambda: make_network({"type": "input", "shape": ["batch", 2**32, 2**32]}), "elements"),
    "count": (NET, lambda: make_network(INPUT, {"type": "relu", "count": 10**9 + 1}), "1000000000"),
    "cells of a row": (OPS, lambda: b"op,m\n" + b"1," * 10_001, "10000 cells"),
    "cells of a table": (OPS, lambda: b"op" + b"," * 9_000 + b"\n" + b"sum\n" * 100_000, "100000000 cells"),
    "open quote": (OPS, lambda: b'op,m\n"' + b"a\n" * MIB, "1 MiB"),
}


@pytest.mark.parametrize("name", CONTENTS)
def test_content_past_a_limit(tmp_path, name):
    line, content, limit = CONTENTS[name]
    path = tmp_path / "input"
    path.write_bytes(content())
    message = get_error(line, path)
    assert str(path) in message
    assert limit in message.replace(str(path), "")


@pytest.mark.parametrize(
    ("line", "limit"),
    [
        ("predict --batch 18446744073709551617", "16777216"),  # 2^64 + 1
        ("predict --data-parallel 4294967297", "65536"),
        ("sweep --batch 1..16777216", "200,000"),
        ("sweep --batch 1..65536 --seq-len 1..65536 --generate 1..65536 --data-parallel 1..65536", "200,000"),  # 2^64
    ],
)
def test_flags_past_a_limit(line, limit):
    assert limit.replace(",", "") in get_error(f"{line} --net gpt2 --gpu t4", status=2).replace(",", "")


def test_counts_beyond_64_bits_are_right(tmp_path):
    path = tmp_path / "huge.json"
    first = {"type": "input", "shape": ["batch", 2**26]}
    path.write_bytes(make_network(first, {"type": "linear", "out_features": 2**26, "count": 10**9}))
    line = f"predict --gpu t4 --batch {2**24} --net {path}"
    total = run_json(line)["total"]
    assert all(min(row["output_shape"], default=1) > 0 for row in run_json(line, "--mode", "training")["layers"])
    assert total["flops"] == pytest.approx(2 * 2**24 * 2**52 * 10**9)
    assert total["parameters"] == pytest.approx(2**52 * 10**9)


def test_a_kernel_name_cannot_demangle_without_end(tmp_path):
    name = "_Z1f1AIiiE" + "".join(f"S_IS{each}_S{each}_E" for each in string.digits + string.ascii_uppercase)
    path = tmp_path / "kernels.csv"
    path.write_text(f"Time (%),Total Time (ns),Instances,Avg (ns),Name\n100.0,1200,2,600.0,{name}\n")
    assert name[:20] in run_sim(PROFILE, path, preexec_fn=set_resource_limits).stdout


def test_a_timeline_omits_repeats_past_its_size_limit(tmp_path):
    path, timeline = tmp_path / "long.json", tmp_path / "timeline.json"
    path.write_bytes(make_network(INPUT, *[{"type": "relu", "count": 1000}] * 5000))
    run_sim(NET, path, "--trace", timeline, preexec_fn=set_resource_limits)
    assert MIB < timeline.stat().st_size < 100 * MIB


def test_a_sweep_continues_when_no_thread_can_start():
    def make_thread_stacks_too_large():
        set_resource_limits()
        resource.setrlimit(resource.RLIMIT_STACK, (10**9, 10**9))

    line = "sweep --net alexnet --gpu t4 --batch 1..999 --threads 4 --format csv"
    assert run_sim(line, preexec_fn=make_thread_stacks_too_large).stdout == run_sim(line).stdout
