"""The project's own checks fail when they should."""

import os
import subprocess

import pytest
from running import ROOT


@pytest.mark.parametrize(
    ("source", "header", "is_allowed"),
    [
        ("sim/walk/walk.cpp", "sim/ir/program.hpp", True),
        ("hardware/gpu.cpp", "sim/support/error.hpp", True),
        ("sim/walk/walk.cpp", "sim/report/value.hpp", False),
        ("sim/support/text.cpp", "hardware/gpu.hpp", False),
        ("models/gemm/matmul.cpp", "calibration/fit/fit.hpp", False),
        ("sim/unlisted/new.cpp", "sim/ir/program.hpp", False),
    ],
)
def test_the_include_order_check(source, header, is_allowed, tmp_path):
    for directory in ("hardware", "models", "calibration", "sim", (tmp_path / source).parent):
        (tmp_path / directory).mkdir(parents=True, exist_ok=True)
    (tmp_path / source).write_text(f'#include "{header}"\n')
    process = subprocess.run(ROOT / "tests/check-include-order", cwd=tmp_path, capture_output=True, check=False)
    assert (process.returncode == 0, source.encode() in process.stderr) == (is_allowed, not is_allowed)


def test_dev_names_a_toolchain_that_is_too_old(tmp_path):
    for name, version in (("g++", "12.2.0"), ("cmake", "cmake version 3.25.1")):
        (tmp_path / name).write_text(f"#!/bin/sh\necho {version}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"HOME": str(tmp_path), "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    process = subprocess.run([ROOT / "dev", "build"], env=environment, capture_output=True, text=True, check=False)
    assert process.returncode == 1
    assert "GCC 16 or newer is required, but g++ is 12.2.0" in process.stderr
    assert "CMake 4.4 or newer is required, but cmake is 3.25.1" in process.stderr
