"""A server that changes its model, dies while idle, or sends a reply of the wrong shape."""

import json
from concurrent.futures import wait

import pytest

from structgen.errors import EngineError, RowError
from tests.support.mock_sglang import MockServer, reply, request
from tests.support.stand_ins import Ollama, StandIn, Vllm

CHAT = request("a", turns=())
SWAPS = [
    (MockServer, lambda server: server.info.update(model_path="/another")),
    (MockServer, lambda server: server.info.update(weight_version="2")),
    (Vllm, lambda server: setattr(server, "root", "/another")),
    (Ollama, lambda server: server.tag.update(digest="b2")),
    (StandIn, lambda server: setattr(server, "models", ["another"])),
]


@pytest.mark.parametrize(("kind", "swap"), SWAPS)
def test_no_answer_of_another_model_is_accepted(serve, engine_of, kind, swap):
    server = serve(kind)
    engine = engine_of(server.url)
    engine.submit(CHAT).result()
    swap(server)
    futures = [engine.submit(CHAT) for _ in range(20)]
    assert all(isinstance(future.exception(), EngineError) for future in futures)
    assert "model has changed" in engine.failure
    assert engine_of(server.url).identity != engine.identity


@pytest.mark.parametrize(("kind", "swap"), [*SWAPS, (MockServer, lambda server: server.stop())])
def test_refresh_notices_a_swap_or_a_death_while_idle(serve, engine_of, kind, swap):
    server = serve(kind)
    engine = engine_of(server.url)
    engine.refresh()
    assert engine.failure is None
    swap(server)
    engine.refresh()
    assert engine.failure
    engine.refresh()


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_run_outlives_a_restart_only_if_the_model_is_the_same(serve, engine_of, dtype):
    async def restart(body):
        if body["text"] == "b" and len(server.bodies) == 2:
            server.only_in_options = {"dtype": dtype}
            return None
        return reply("fine")

    server = serve(MockServer, restart)
    server.only_in_options = {"dtype": "float32"}
    engine = engine_of(server.url)
    engine.submit(request("a")).result()
    assert isinstance(engine.submit(request("b")).exception(), EngineError) is (dtype == "float16")


def test_answers_share_their_checks(serve, engine_of):
    server = serve(MockServer)
    engine = engine_of(server.url)
    wait([engine.submit(request(str(n))) for n in range(200)])
    assert 0 < server.asked["/get_model_info"] < 100


def test_new_files_in_the_servers_folder_change_its_identity(serve, engine_of, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    server = serve(MockServer, model_path=str(tmp_path))
    before = engine_of(server.url)
    (tmp_path / "config.json").write_text('{"rope_theta": 1}')
    after = engine_of(server.url)
    assert (after.identity == before.identity, after.identity_v1 == before.identity_v1) == (False, True)
    before.refresh()
    assert "files" in before.failure


def test_the_identity_of_a_version_1_store_is_kept(serve, engine_of):
    server = serve(MockServer, context=99, dtype="auto")
    path = server.info["model_path"]
    stored = ["sglang", server.url, None, False, path, None, path, None, None, None, "auto", *[None] * 4, 99]
    assert engine_of(server.url).identity_v1 == json.dumps(stored)


@pytest.mark.parametrize(
    ("kind", "route"),
    [
        *((MockServer, route) for route in ("/v1/models", "/server_info", "/get_model_info")),
        (Ollama, "/api/version"),
        (Vllm, "/version"),
        (StandIn, "/v1/chat/completions"),
    ],
)
def test_a_server_that_answers_500_gets_no_other_identity(serve, engine_of, kind, route):
    server = serve(kind)
    before = engine_of(server.url).identity
    server.broken = {route}
    with pytest.raises(EngineError, match="HTTP 500"):
        engine_of(server.url)
    server.broken = set()
    assert engine_of(server.url).identity == before


def choice(**changes):
    return {"choices": [{"message": {"content": "a"}, "finish_reason": "stop"} | changes]}


def scored(**changes):
    return choice(logprobs={"content": [{"token": "a", "bytes": [97], "logprob": -1.0} | changes]})


@pytest.mark.parametrize("kind", [MockServer, Vllm, StandIn])
@pytest.mark.parametrize(
    "body",
    [
        *({"choices": choices} for choices in (["x"], [], "x", 5, None)),
        *(choice(message={"content": content}) for content in (5, ["a"], "\ud800")),
        choice(finish_reason=["stop"]),
        choice(logprobs="x"),
        scored(logprob="-1"),
        scored(bytes=10**12),
        {},
    ],
    ids=json.dumps,
)
def test_a_chat_reply_of_the_wrong_shape_is_that_rows_error(serve, engine_of, kind, body):
    server = serve(kind)
    engine = engine_of(server.url)
    good, server.change = server.change, lambda _: body
    assert isinstance(engine.submit(CHAT).exception(), RowError)
    server.change = good
    assert engine.submit(CHAT).result().finish == "end"


@pytest.mark.parametrize(
    "body",
    [
        reply("a", finish_reason="stop"),
        reply("a", finish_reason=None),
        reply("a", output_token_logprobs=[["-1", 1, "a"]]),
        reply("a", prompt_tokens="3"),
        reply(None),
        {"text": "a", "meta_info": "x"},
    ],
    ids=json.dumps,
)
def test_a_generate_reply_of_the_wrong_shape_is_that_rows_error(serve, engine_of, body):
    server = serve(MockServer)
    engine = engine_of(server.url)
    server.change = lambda _: body
    # The long start has the prefix sent first, whose reply is as wrong.
    assert isinstance(engine.submit(request("a", before="Shared. " * 20)).exception(), RowError)
    assert engine.failure is None


@pytest.mark.parametrize("listing", [{"data": ["x"]}, {"data": 5}, {"data": [{"id": ["x"]}]}])
def test_a_list_of_models_of_the_wrong_shape_is_the_engines_error(serve, engine_of, listing):
    server = serve(StandIn)
    server.routes["/v1/models"] = lambda _: listing
    with pytest.raises(EngineError, match="cannot be read"):
        engine_of(server.url)
