import asyncio
import logging
import traceback

import pytest
from aiohttp import web

from structgen.engines.servers import http
from structgen.engines.sglang.server import connect
from structgen.errors import EngineError, InputError, RowError
from tests.support.mock_sglang import echo, refusal, reply, request, until
from tests.support.sglang import quiet


@pytest.fixture
def timeouts(serve, monkeypatch):
    return lambda **changes: monkeypatch.setattr(http, "TIMEOUTS", http.TIMEOUTS._replace(**changes))


async def never(body):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    "fault",
    [
        lambda: refusal(408),
        lambda: refusal(429),
        lambda: refusal(500),
        lambda: web.Response(status=502, text="<html>Bad Gateway</html>"),
        lambda: web.Response(text='{"text": "cut'),
        lambda: reply("half", finish_reason={"type": "abort", "message": "Aborted"}),
        lambda: None,
    ],
    ids=["408", "429", "500", "502", "garbled", "aborted", "dropped"],
)
def test_a_passing_fault_is_retried(pair, fault):
    async def answer(body):
        return fault() if len(server.bodies) <= 3 else reply("fine")

    server, engine = pair(answer)
    assert engine.submit(request("a")).result().text == "fine"
    assert len({body["rid"] for body in server.bodies}) == 4


def test_a_lost_request_is_aborted_and_sent_again(pair, timeouts):
    async def answer(body):
        return await (never if len(server.bodies) == 1 else echo)(body)

    server, engine = pair(answer)
    timeouts(request=0.2, per_token=0)
    assert engine.submit(request("a")).result().text == "a"
    until(lambda: server.bodies[0]["rid"] in server.aborted)


@pytest.mark.parametrize("refuse", [lambda: refusal(429), lambda: refusal(503, "The request queue is full.")])
def test_a_busy_server_gets_more_attempts_than_a_broken_one(pair, refuse):
    async def answer(body):
        return refuse() if len(server.bodies) < 20 else reply("fine")

    server, engine = pair(answer)
    assert engine.submit(request("a")).result().text == "fine"


def test_a_server_that_stays_busy_ends_the_run(pair, timeouts):
    async def answer(body):
        return refusal(429, **{"Retry-After": "3600"})

    _, engine = pair(answer)
    timeouts(busy=0.1)
    with pytest.raises(EngineError, match="too busy"):
        engine.submit(request("a")).result()


@pytest.mark.parametrize("status", [400, 413, 422, 500])
def test_a_fault_of_one_row_costs_no_other(pair, status):
    async def answer(body):
        return refusal(status, "this is why") if body["text"] == "bad" else await echo(body)

    _, engine = pair(answer)
    first, bad, last = [engine.submit(request(cell)) for cell in ("first", "bad", "last")]
    with pytest.raises(RowError, match="this is why"):
        bad.result()
    assert (first.result().text, last.result().text, engine.failure) == ("first", "last", None)


def test_a_server_that_fails_every_request_is_dead(pair):
    async def answer(body):
        return refusal(503, "No available workers")

    _, engine = pair(answer)
    with pytest.raises(EngineError, match="No available workers"):
        engine.submit(request("a")).result()


def test_a_server_that_goes_away_fails_all_that_is_pending_and_later(pair):
    server, engine = pair(never)
    futures = [engine.submit(request(str(n))) for n in range(engine.window + 5)]
    until(lambda: server.held == engine.window)
    server.stop()
    assert all(isinstance(future.exception(), EngineError) for future in futures)
    assert f"{server.url} does not answer" in engine.failure
    assert isinstance(engine.submit(request("a")).exception(), EngineError)


def test_a_frozen_server_is_dead(pair, timeouts):
    timeouts(silence=0.2, ping=1)
    server, engine = pair()
    server.frozen = True
    with pytest.raises(EngineError, match="timed out"):
        engine.submit(request("a")).result()
    server.frozen = False


def test_a_slow_server_is_not_dead(pair, timeouts):
    async def answer(body):
        await asyncio.sleep(2)
        return reply("at last")

    timeouts(silence=0.1, ping=1)
    server, engine = pair(answer)
    assert engine.submit(request("a")).result().text == "at last"
    assert len(server.bodies) == 1


def test_connecting_to_nothing_names_the_url(serve):
    server = serve()
    server.stop()
    with pytest.raises(EngineError, match=f"{server.url} does not answer"):
        connect(server.url, None, None, quiet)


def test_connecting_to_something_else_says_so(serve):
    with pytest.raises(EngineError, match="Give the URL of an SGLang server"):
        connect(serve().url + "/elsewhere", None, None, quiet)


@pytest.mark.parametrize("tail", ["/", "/v1", "/v1/", "/generate"])
def test_a_url_may_name_a_route(serve, tail):
    with connect(serve().url + tail, None, None, quiet) as engine:
        assert engine.submit(request("a")).result().text == "a"


@pytest.mark.parametrize("url", ["", "ftp://127.0.0.1", "http://", "http://me:secret@127.0.0.1:port", "http://[::1"])
def test_a_bad_url_is_refused_without_being_shown(url):
    with pytest.raises(InputError, match="Write it like") as caught:
        connect(url, None, None, quiet)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("login", "key", "header"), [("", "hush", "Bearer hush"), ("me:hush@", None, "Basic bWU6aHVzaA==")]
)
def test_credentials_are_sent_and_never_shown(serve, caplog, login, key, header):
    caplog.set_level(logging.DEBUG, "structgen")
    server, said = serve(key=header), []
    with connect(server.url.replace("//", "//" + login), None, key, lambda line, _: said.append(line)) as engine:
        assert engine.submit(request("a")).result().text == "a"
        server.key = "another"
        error = engine.submit(request("a")).exception()
    assert isinstance(error, EngineError)
    assert "STRUCTGEN_API_KEY" in str(error)
    shown = [*said, *traceback.format_exception(error), engine.identity, engine.reason, engine.failure, caplog.text]
    assert not [text for text in shown if "hush" in text or "bWU6aHVzaA" in text]


def test_cancelling_aborts_on_the_server(pair):
    server, engine = pair(never)
    future = engine.submit(request("a"))
    until(lambda: server.held)
    assert future.cancel()
    until(lambda: server.aborted == [server.bodies[0]["rid"]] and not server.held)


def test_closing_fails_and_aborts_what_is_pending(pair):
    server, engine = pair(never)
    future = engine.submit(request("a"))
    until(lambda: server.held)
    engine.close()
    assert isinstance(future.exception(0), EngineError)
    assert server.aborted == [server.bodies[0]["rid"]]
