import json
import re

import layersim
import pandas
import pytest

SCENARIO = {"gpu": "v100", "batch": 4}


@pytest.fixture(scope="module")
def result():
    return layersim.predict("resnet18", **SCENARIO)


def test_a_result_has_the_fields_of_the_json(result):
    assert dict(result) == {"notes": [], **json.loads(result.to_json())}
    changed = layersim.whatif("resnet18", "batch=2", gpu="t4")
    assert dict(changed) == {"notes": [], **json.loads(changed.to_json())}
    assert result.total.parameters == 11_689_512
    assert result.total.gpu_time_us == pytest.approx(sum(layer.gpu_time_us for layer in result.layers), rel=1e-4)
    first = next(layer for layer in result.layers if layer.type == "conv")
    assert (first.output_shape, first["pass"]) == ([4, 64, 112, 112], "forward")
    assert first.kernels[0].name
    with pytest.raises(AttributeError, match="time_us"):
        _ = result.total.time


def test_a_result_renders_each_format(result, tmp_path):
    frame = result.to_pandas()
    assert list(frame.columns) == result.to_csv().splitlines()[0].split(",")
    pandas.testing.assert_frame_equal(frame, result.layers.to_pandas())
    assert "resnet18" in repr(result)
    assert re.fullmatch(r'<iframe [^<>]*srcdoc="[^"<>]*"></iframe>', result._repr_html_())
    result.save_html(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == result.to_html()


def test_a_loaded_or_saved_network_predicts_like_its_name(result, tmp_path):
    network = layersim.load("resnet18")
    network.save(tmp_path / "saved.json")
    assert (network.batch, network.parameters) == (1, 11_689_512)
    for source in network, tmp_path / "saved.json":
        assert layersim.predict(source, **SCENARIO).total == result.total


def test_python_values_equal_their_flag_text():
    values = {"input": (3, 64, 96), "conv_algo": {"layer1*": "gemm"}, "fuse": True, "gpu_changes": {"l2_mib": "2x"}}
    text = {"input": "3x64x96", "conv_algo": "layer1*:gemm", "fuse": "on", "gpu.l2_mib": "12"}
    totals = [layersim.predict("resnet18", gpu="v100", **options).total for options in (values, text, {})]
    assert totals[0] == totals[1] != totals[2]


def test_whatif_and_sweep_agree_with_predict(result):
    changed = layersim.whatif("resnet18", {"gpu": "v100", "batch": 4}, "batch=2", gpu="t4")
    assert changed.variants[0].total.time_us == result.total.time_us
    swept = layersim.sweep(
        layersim.load("resnet18"), gpu=["t4", "v100"], batch=range(2, 7, 2), price={"t4": 1, "v100": 3}
    )
    frame = swept.to_pandas()
    assert len(frame) == 6
    assert frame.query("gpu == 'v100' and batch == 4").time_us.item() == result.total.time_us


def test_listing_advise_and_explain_return_results():
    assert "v100-sxm2" in layersim.listing("gpus").to_csv()
    assert len(layersim.advise("resnet18", **SCENARIO).to_pandas()) > 0
    assert "conv1" in layersim.predict("resnet18", explain="conv1", **SCENARIO).to_text()


def test_errors_are_exceptions(tmp_path):
    with pytest.raises(layersim.UsageError, match="did you mean 'batch'"):
        layersim.predict("resnet18", gpu="v100", bacth=2)
    with pytest.raises(layersim.InputError, match=r"missing\.onnx"):
        layersim.load(tmp_path / "missing.onnx")
    with pytest.raises(TypeError, match="from_torch"):
        layersim.predict(object(), gpu="v100")


def test_a_profile_is_analyzed(tmp_path):
    path = tmp_path / "times.csv"
    path.write_text("layer,time_us\nconv1,30\nfc,10\n")
    assert sorted(layersim.analyze(path).to_pandas().share) == [0.25, 0.75]
