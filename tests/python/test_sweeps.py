import io
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas
import pytest
from checkout import ROOT, output

import racktwin

BASE = racktwin.Request(racktwin.estimate, "qwen3-8b", workers="tp1", isl=128, osl=16, concurrency=4)
SWEEP = [BASE.replace(concurrency=clients, seed=clients) for clients in range(1, 9)]


def copied(value):
    return pickle.loads(pickle.dumps(value))


def test_requests_and_results_pickle():
    request = BASE.replace(fail=("gpu:9", "gpu:10"))
    assert {copied(request)} == {request} != {BASE}
    assert eval(repr(request)) == request
    assert request.replace(fail=None) == BASE
    result = copied(request).run()
    assert copied(result) == result
    assert copied(result).text == result.text


@pytest.mark.parametrize(
    ("change", "kind"), [({"tpot": "1us"}, racktwin.Infeasible), ({"tpot": "soon"}, racktwin.InputError)]
)
def test_exceptions_pickle(change, kind):
    with pytest.raises(kind) as raised:
        BASE.replace(**change).run()
    copy = copied(raised.value)
    assert (type(copy), str(copy), vars(copy)) == (kind, str(raised.value), vars(raised.value))


def test_a_misspelt_argument_fails_before_the_sweep():
    with pytest.raises(TypeError, match="wrokers"):
        BASE.replace(wrokers="tp2")


def test_a_sweeps_frame_keeps_the_questions_whose_answer_is_no():
    frame = racktwin.to_pandas(
        BASE.replace(model=name).run(check=False) for name in ("qwen3-8b", "deepseek-r1")
    )
    assert frame[["request.model", "status"]].values.tolist() == [["qwen3-8b", 0], ["deepseek-r1", 3]]
    assert list(frame["output_tok_s"].isna()) == list(frame["error"] != "") == [False, True]


def test_threads_give_the_same_answers():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(racktwin.Request.run, SWEEP)) == [each.run() for each in SWEEP]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes_give_the_same_answers_after_threaded_work(method):
    plan = racktwin.Request(racktwin.plan, "qwen3-8b", gpus=2, isl=128, osl=32)
    expected = plan.run()
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map_async(racktwin.Request.run, [plan, plan]).get(timeout=300) == [expected, expected]


def test_the_dask_example_gives_what_a_plain_call_does():
    frame = pandas.read_csv(io.StringIO(output(sys.executable, ROOT / "examples/dask_sweep.py")))
    assert len(frame) == 24
    assert set(frame["status"]) == {0, 3}
    row = frame[frame["status"] == 0].iloc[-1]
    asked = {name.removeprefix("request."): row[name] for name in frame if name.startswith("request.")}
    assert racktwin.estimate(**asked)["output_tok_s_per_gpu"] == pytest.approx(row["output_tok_s_per_gpu"])
