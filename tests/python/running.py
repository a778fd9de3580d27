"""Runs the built command as a user would."""

import csv
import io
import json
import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SIM = Path(os.environ.get("LAYERSIM_COMMAND", ROOT / "build/bin/sim"))


def run_sim(line, *words, status=0, **options):
    process = subprocess.run([SIM, *shlex.split(line), *words], capture_output=True, text=True, check=False, **options)
    assert process.returncode == status, process.stderr
    return process


def run_json(line, *words):
    return json.loads(run_sim(line, *words, "--format", "json").stdout)


def run_csv(line, *words):
    return list(csv.DictReader(io.StringIO(run_sim(line, *words, "--format", "csv").stdout)))


def write_named_network(directory, names):
    """A network file whose first layers after the input have these names."""
    path = directory / "named.json"
    run_sim("predict --net alexnet --gpu t4 --save-net", path)
    text = path.read_text()
    for layer, name in zip(json.loads(text)["layers"][1:], names, strict=False):
        text = text.replace(json.dumps(layer["name"]), json.dumps(name))
    path.write_text(text)
    return path
