"""ml-inference-profiler opens what mip writes."""

import importlib.util

import pytest
from harness import mip, need
from reports import FIXTURE, derived


def test_ml_inference_profiler_loads_and_prints_a_report(tmp_path):
    need(importlib.util.find_spec("ml_inference_profiler"), "ml-inference-profiler")
    from ml_inference_profiler import load_report

    mip("report", FIXTURE, "-o", tmp_path / "saved.json")
    loaded, ours = load_report(tmp_path / "saved.json"), derived(FIXTURE)
    assert "ggml_compute_forward_mul_mat" in loaded.summary() and ours["suggestions"][0] in loaded.summary()
    theirs = loaded.to_dict()
    for row, our_row in zip(theirs.pop("stages"), ours["stages"], strict=True):
        assert row == {key: our_row[key] for key in row}
    del theirs["bottleneck"]  # It knows nothing of waiting.
    assert theirs.pop("suggestions") == ours["suggestions"]
    assert theirs == pytest.approx({key: ours[key] for key in theirs})
