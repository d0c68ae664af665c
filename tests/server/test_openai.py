import base64
import json
import socket
import struct

import openai
import pytest
from running import MODEL, eventually

HELLO = [{"role": "user", "content": "x" * 400}]


def client_of(server, key="unused"):
    return openai.OpenAI(
        base_url=server.url + "/v1", api_key=key, max_retries=0, _strict_response_validation=True
    )


def test_models(fast):
    client = client_of(fast)
    assert [model.id for model in client.models.list()] == [MODEL]
    assert client.models.retrieve(MODEL).max_model_len == 131_072


def test_chat_whole_and_streamed_agree(fast):
    client = client_of(fast)
    whole = client.chat.completions.create(model=MODEL, messages=HELLO, max_completion_tokens=30)
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens, whole.usage.total_tokens) == (
        100,
        30,
        130,
    )
    assert whole.choices[0].finish_reason == "length"
    assert len(whole.choices[0].message.content.split()) == 30
    *chunks, last = client.chat.completions.create(
        model=MODEL, messages=HELLO, max_tokens=30, stream=True, stream_options={"include_usage": True}
    )
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == whole.choices[0].message.content
    assert chunks[0].choices[0].delta.role == "assistant"
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * 29 + ["length"]
    assert (last.choices, last.usage.completion_tokens) == ([], 30)


def test_text_with_token_ids_batches_and_choices(fast):
    client = client_of(fast)
    answer = client.completions.create(model=MODEL, prompt=[[1, 2, 3], [4, 5]], n=2)
    assert [choice.index for choice in answer.choices] == [0, 1, 2, 3]
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (5, 4 * 16)
    # The package's own type has no null finish_reason, which OpenAI's streams send too.
    lenient = openai.OpenAI(base_url=fast.url + "/v1", api_key="unused")
    chunks = list(lenient.completions.create(model=MODEL, prompt="hi", max_tokens=7, stream=True))
    assert len("".join(chunk.choices[0].text for chunk in chunks).split()) == 7


def test_an_answer_ends_by_itself_unless_told_not_to(start):
    client = client_of(start("up", MODEL, "--workers", "tp1", "--speedup", "20", "--osl", "12"))

    def ending(**more):
        answer = client.chat.completions.create(model=MODEL, messages=HELLO, max_tokens=40, extra_body=more)
        return answer.usage.completion_tokens, answer.choices[0].finish_reason

    assert ending() == (12, "stop")
    assert ending(min_tokens=20) == (20, "stop")
    assert ending(ignore_eos=True) == (40, "length")


def test_a_repeated_prompt_is_cached(start):
    client = client_of(start("up", MODEL, "--workers", "tp1", "--speedup", "20"))
    usages = [client.completions.create(model=MODEL, prompt=list(range(n))).usage for n in (200, 1000)]
    assert [usage.prompt_tokens_details.cached_tokens for usage in usages] == [0, 3 * 64]


def test_errors_are_openais(fast):
    client = client_of(fast)
    with pytest.raises(openai.NotFoundError) as missing:
        client.chat.completions.create(model="gpt-9", messages=HELLO)
    assert (missing.value.code, missing.value.param) == ("model_not_found", "model")
    with pytest.raises(openai.BadRequestError) as too_long:
        client.chat.completions.create(model=MODEL, messages=HELLO, max_tokens=131_000)
    assert too_long.value.code == "context_length_exceeded"
    with pytest.raises(openai.BadRequestError) as negative:
        client.chat.completions.create(model=MODEL, messages=HELLO, max_tokens=-1)
    assert (negative.value.type, negative.value.param) == ("invalid_request_error", "max_tokens")


def test_the_key_is_checked(start):
    server = start("up", MODEL, "--workers", "tp1", key="sesame")
    assert client_of(server, "sesame").models.retrieve(MODEL).id == MODEL
    with pytest.raises(openai.AuthenticationError):
        client_of(server, "sesam").models.list()


@pytest.mark.parametrize("streams", [True, False])
def test_a_client_that_leaves_frees_its_slot(start, streams):
    server = start("up", MODEL, "--workers", "tp1", "--max-batch-per-worker", "1")
    hog = server.open("POST", "/v1/completions", {"prompt": "hi", "max_tokens": 100_000, "stream": streams})
    eventually(lambda: server.state()["totals"]["running"] == 1)
    next_in_line = server.open("POST", "/v1/completions", {"prompt": "hi", "max_tokens": 3})
    eventually(lambda: server.state()["totals"]["waiting"] == 1)
    hog.close()
    assert json.load(next_in_line.getresponse())["usage"]["completion_tokens"] == 3
    state = server.state()
    assert (state["totals"]["requests_abandoned"], state["workers"][0]["cache_usage"]) == (1, 0)


def test_a_stream_survives_the_loss_of_its_gpu(start):
    server = start("up", MODEL, "--workers", "tp1", "--speedup", "50")
    stream = client_of(server).chat.completions.create(
        model=MODEL, messages=HELLO, max_tokens=30_000, stream=True
    )
    next(stream)
    server.fail("gpu:0")
    assert 1 + sum(1 for _ in stream) == 30_000
    assert [gpu["state"] for gpu in server.state()["gpus"][:3]] == ["failed", "serving", "spare"]


def test_a_stream_that_faults_strand_ends_in_an_error(start):
    server = start("up", MODEL, "--workers", "tp1", "--gpus", "1", "--speedup", "100")
    client = client_of(server)
    stream = client.chat.completions.create(model=MODEL, messages=HELLO, max_tokens=130_000, stream=True)
    server.fail("gpu:0")
    assert server.call("GET", "/health")[0] == 503
    with pytest.raises(openai.InternalServerError, match="no worker"):
        client.chat.completions.create(model=MODEL, messages=HELLO)
    with pytest.raises(openai.APIError, match="send it again"):
        list(stream)


def test_images_count_as_their_tokens_and_are_never_fetched(start):
    client = client_of(start("up", "qwen3.5-35b-a3b", "--workers", "tp1", "--speedup", "20"))

    def prompt_tokens(*urls):
        parts = [{"type": "text", "text": "x" * 400}]
        parts += [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        messages = [{"role": "user", "content": parts}]
        return client.chat.completions.create(
            model="qwen3.5-35b-a3b", messages=messages, max_tokens=2
        ).usage.prompt_tokens

    # A GIF's header has its size. Qwen makes a token of each 32 x 32 pixels.
    gif = b"GIF89a" + struct.pack("<HHBBB", 640, 320, 0, 0, 0)
    text = prompt_tokens()
    assert prompt_tokens("data:image/gif;base64," + base64.b64encode(gif).decode()) == text + 20 * 10
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert prompt_tokens(f"http://127.0.0.1:{listener.getsockname()[1]}/cat.png") == text + 32 * 24
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
