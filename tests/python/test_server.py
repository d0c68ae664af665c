import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

import racktwin


def models(server, **headers):
    with closing(HTTPConnection(server.url.removeprefix("http://"), timeout=60)) as connection:
        connection.request("GET", "/v1/models", headers=headers)
        response = connection.getresponse()
        return response.status, json.load(response)


def test_the_server_runs_for_the_length_of_the_block():
    with racktwin.up("qwen3-8b", workers="tp1", served_model_name=["-a b", "c_d"], api_key="key") as server:
        _, listed = models(server, Authorization="Bearer key")
        assert [each["id"] for each in listed["data"]] == ["-a b", "c_d"]
        assert models(server)[0] == 401
    with pytest.raises(ConnectionRefusedError):
        models(server)


def test_a_server_that_cannot_start_raises_what_the_command_says():
    with pytest.raises(racktwin.InputError, match="^--workers"):
        racktwin.up("qwen3-8b", workers="many")
    with pytest.raises(racktwin.Infeasible):
        racktwin.up("deepseek-r1", workers="tp1")
