import pytest
from checkout import ROOT

import racktwin


@pytest.fixture(scope="module")
def plan():
    return racktwin.plan("qwen3-8b", gpus=2, isl=128, osl=32, system=["gb200-nvl72", "hgx-h100"])


def test_a_plans_frame_is_its_frontiers(plan):
    frame = plan.to_pandas()
    points = [point for each in plan["results"] for point in each["frontier"]]
    assert list(frame["tpot_ms.mean"]) == [point["tpot_ms"]["mean"] for point in points]
    assert list(frame["system"].unique()) == ["gb200-nvl72", "hgx-h100"]


def test_any_table_can_be_named(plan):
    assert list(plan.to_pandas("results.best")["gpus"]) == [each["best"]["gpus"] for each in plan["results"]]
    assert plan.to_pandas("results.nearest").empty
    with pytest.raises(KeyError, match="frontier"):
        plan.to_pandas("results.fronteir")


def test_plain_figures_are_one_row():
    assert racktwin.system().to_pandas()[["gpus", "compute_trays"]].values.tolist() == [[72, 18]]
    assert list(racktwin.collective("all_reduce", gpus=8, bytes="1MiB:4MiB").to_pandas()["bytes"]) == [
        2**20,
        2**21,
        2**22,
    ]
    assert "vllm" in list(racktwin.list().to_pandas("engines")["engines"])


def test_a_tables_predictions_are_numbers():
    frame = racktwin.estimate(table=ROOT / "tests/compatibility/kept/serving.csv").to_pandas()
    assert len(frame) == 6
    assert (frame["predicted_tpot_ms"] > 0).all()


def test_a_notebook_shows_the_report_as_text(tmp_path):
    (tmp_path / "hall.toml").write_text('name = "<b>hall"')
    result = racktwin.site(tmp_path / "hall.toml")
    assert "&lt;b&gt;hall" in result._repr_html_()
    assert str(result) == result.text.strip("\n")
