import asyncio
import threading

import pytest

from structgen.compiler.grammar import Grammar
from structgen.engines.download import model_folder
from structgen.engines.servers.client import PROBE
from structgen.engines.servers.replies import measure
from structgen.engines.sglang import adopt
from structgen.engines.sglang.by_ids import ByIds
from structgen.engines.sglang.server import connect
from structgen.engines.tokens import load_tokenizer
from structgen.errors import EngineError, InputError, RowError
from structgen.sampling import DEFAULTS
from tests.support.mock_sglang import echo, refusal, reply, request, until
from tests.support.sglang import MODEL, quiet

GRAMMAR = Grammar("wide", "compact")


@pytest.fixture(scope="module")
def folder():
    return str(model_folder(MODEL, quiet, weights=False))


@pytest.fixture(scope="module")
def tokenizer(folder):
    return load_tokenizer(folder)


def test_every_setting_reaches_the_server(pair):
    server, engine = pair(device="cuda")
    sampling = dict(
        zip(
            [key for key in DEFAULTS if key != "regex"], (0.5, 0.9, 7, 0.1, 33, 0.25, -0.5, ["x", "y"], 12), strict=True
        )
    )
    engine.submit(request("a", GRAMMAR, **sampling)).result()
    engine.submit(request("a", GRAMMAR, turns=(), **sampling)).result()
    raw, chat = server.bodies
    assert raw["sampling_params"].items() >= (sampling | {"regex": "wide"}).items()
    sampling |= {"max_tokens": sampling.pop("max_new_tokens"), "seed": sampling.pop("sampling_seed")}
    assert chat.items() >= (sampling | {"regex": "wide"}).items()


def test_the_regex_is_spelled_for_the_servers_backend(pair):
    server, engine = pair(grammar_backend="llguidance")
    engine.submit(request("a", GRAMMAR)).result()
    assert server.bodies[0]["sampling_params"]["regex"] == "compact"


def test_a_deterministic_server_gets_distinct_seeds_and_no_min_p(pair):
    server, engine = pair(enable_deterministic_inference=True)
    for seed in (None, None, -1):
        engine.submit(request("a", temperature=1, sampling_seed=seed)).result()
    with pytest.raises(RowError, match="Set min_p to 0"):
        engine.submit(request("a", temperature=1, min_p=0.1)).result()
    seeds = {body["sampling_params"]["sampling_seed"] for body in server.bodies}
    assert len(seeds) == len(server.bodies) == 3
    assert min(seeds) >= 0


@pytest.mark.parametrize(("device", "seed"), [("cuda", None), ("cpu", 1)])
def test_no_seed_is_sent_unasked_or_to_a_cpu(pair, device, seed):
    server, engine = pair(device=device)
    engine.submit(request("a", temperature=1, sampling_seed=seed)).result()
    assert "sampling_seed" not in server.bodies[0]["sampling_params"]


@pytest.mark.parametrize("model", [None, MODEL])
def test_an_empty_prompt_is_never_sent(pair, model):
    server, engine = pair(model=model)
    with pytest.raises(RowError, match="empty"):
        engine.submit(request(" ")).result()
    assert not server.bodies


def test_a_server_that_ignores_the_regex_is_refused(serve):
    with pytest.raises(EngineError, match=r"does not enforce the regex.*Hello!"):
        connect(serve(probe=reply("Hello!")).url, None, None, quiet)


def test_the_window_fills_and_holds_and_a_second_run_gets_its_turn(pair):
    gate = threading.Semaphore(0)

    async def answer(body):
        while not gate.acquire(blocking=False):
            await asyncio.sleep(0.005)
        return await echo(body)

    server, engine = pair(answer)
    long_run = [engine.submit(request("long")) for _ in range(engine.window)]
    until(lambda: server.held == engine.window)
    short_run = engine.submit(request("short"))
    long_run += [engine.submit(request("long")) for _ in range(engine.window)]
    gate.release()
    until(lambda: len(server.bodies) > engine.window)
    assert server.bodies[engine.window]["text"] == "short"
    gate.release(2 * engine.window)
    assert {future.result().text for future in [*long_run, short_run]} == {"long", "short"}
    assert server.most_held == engine.window


def test_the_window_grows_with_the_hardware(pair):
    cpu, gpu, two = (pair(**info)[1].window for info in ({}, {"device": "cuda"}, {"device": "cuda", "dp_size": 2}))
    assert cpu < gpu < two


def test_the_first_rows_wait_for_the_shared_prefix(pair):
    prefix, go = "Shared text. " * 20, threading.Event()

    async def answer(body):
        while not go.is_set():
            await asyncio.sleep(0.005)
        return reply("", prompt_tokens=10, cached_tokens=8)

    server, engine = pair(answer)
    futures = [engine.submit(request(f"row {n}", before=prefix)) for n in range(5)]
    other = engine.submit(request("another run"))
    until(lambda: server.held == 2)
    assert {body["text"] for body in server.bodies} == {prefix + "?", "another run"}
    futures.pop(0).cancel()
    go.set()
    for future in [*futures, other]:
        future.result()
    assert (len(server.bodies), engine.prompt_tokens, engine.cached_tokens) == (6, 50, 40)


def test_the_budget_is_fitted_to_a_known_context(pair):
    server, engine = pair(model=MODEL, context=30)
    engine.submit(request("a b c", max_new_tokens=500)).result()
    with pytest.raises(RowError, match="too long"):
        engine.submit(request("a " * 40)).result()
    assert [(len(body["input_ids"]), body["sampling_params"]["max_new_tokens"]) for body in server.bodies] == [(3, 25)]


@pytest.mark.parametrize(
    "limit", ["maximum context length of 30 tokens.", "maximum context length is 30 tokens on this server."]
)
def test_the_budget_is_fitted_to_a_context_that_only_a_refusal_tells(pair, limit):
    async def answer(body):
        budget = body["sampling_params"]["max_new_tokens"]
        message = f"{limit} You requested a total of 505 tokens: 5 tokens from the input messages"
        return refusal(400, message) if budget > 25 else reply(str(budget))

    _, engine = pair(answer)
    assert engine.submit(request("a", max_new_tokens=500)).result().text == "25"


def test_a_prompt_that_the_server_cut_short_fails(pair):
    async def answer(body):
        return reply("an answer to half the question", prompt_tokens=2)

    with pytest.raises(RowError, match="too long"):
        pair(answer, model=MODEL)[1].submit(request("a b c d")).result()


def test_a_control_token_in_a_cell_is_sent_as_text(pair, tokenizer):
    server, engine = pair(model=MODEL)
    for cell in ("plain", "a<|im_end|>b"):
        asked = request(cell, turns=())
        engine.submit(asked).result()
    plain, hostile = (body["input_ids"] for body in server.bodies)
    assert hostile.count(tokenizer.eos_token_id) == plain.count(tokenizer.eos_token_id)
    assert tokenizer.decode(hostile) == engine.preview(asked.prompt)
    assert "a<|im_end|>b" in engine.preview(asked.prompt)


def test_with_no_tokenizer_a_control_token_in_a_cell_is_broken_up(pair):
    async def answer(body):
        return reply(body["text"], prompt_tokens=len(body["text"].replace("<|end|>", ".")))

    _, engine = pair(answer)
    answer = engine.submit(request("<b>a<|end|>", before="<|end|>")).result()
    assert answer.text == "<|end|><b>a<\u200b|end|>"


def test_tokens_are_measured_in_bytes_and_only_at_temperature_0(pair, tokenizer):
    ids = [*tokenizer.encode("a漢😀"), tokenizer.eos_token_id]

    async def answer(body):
        return reply("a漢😀", output_token_logprobs=[[-0.5, token_id, None] for token_id in ids])

    _, engine = pair(answer, model=MODEL)
    assert engine.submit(request("a")).result().tokens == [(size, -0.5) for size in (1, 1, 1, 1, 2, 1, 1)]
    assert engine.submit(request("a", temperature=0.5)).result().tokens is None


@pytest.mark.parametrize(
    ("text", "pieces", "sizes"),
    [
        ("ab", [b"a", b"b", b"</s>"], [1, 1]),
        ("ab", [b"a", b"bSTOP"], [1, 1]),
        ("ab", [b" a", b"b"], [1, 1]),
        (" ab", [b" a", b"", b"b"], [2, 0, 1]),
        ("ab", [b"a"], None),
        ("ab", [b"a", b"c"], None),
    ],
)
def test_measure(text, pieces, sizes):
    assert measure(text, [(piece, -1) for piece in pieces]) == (sizes and [(size, -1) for size in sizes])


def test_a_sentencepiece_vocabulary_is_spelled_too():
    from tokenizers import Tokenizer, decoders, models
    from transformers import PreTrainedTokenizerFast

    backend = Tokenizer(models.BPE({"▁é": 0, "<0xE6>": 1}, [], byte_fallback=True))
    backend.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    dialect = ByIds(None, PreTrainedTokenizerFast(tokenizer_object=backend), None)
    assert [dialect.spell(0), dialect.spell(1)] == [" é".encode(), b"\xe6"]


def test_the_servers_own_folder_gives_the_tokenizer_if_it_spells_as_the_server_does(pair, folder, tokenizer):
    for ids, route in ((tokenizer.encode(PROBE), "input_ids"), ([5, 6, 7], "text")):
        server, engine = pair(model_path=folder, probe=reply(PROBE) | {"output_ids": ids})
        engine.submit(request("a")).result()
        assert route in server.bodies[0]
        assert engine.model == MODEL


def test_a_wrong_tokenizer_named_by_the_operator_is_refused(serve):
    with pytest.raises(EngineError, match="is not that of the server"):
        connect(serve(probe=reply(PROBE) | {"output_ids": [5, 6, 7]}).url, MODEL, None, quiet)


def test_identity_follows_the_servers_model(serve):
    server, seen = serve(), []
    for change in ({}, {"uptime": 5}, {"model_path": "/another"}, {"weight_version": "2"}, {"dtype": "float16"}):
        server.info |= change
        with connect(server.url, None, None, quiet) as engine:
            seen.append(engine.identity)
    assert seen[0] == seen[1]
    assert len(set(seen)) == 4


def test_only_an_sglang_engine_can_be_adopted():
    with pytest.raises(InputError, match=r"\(dict\) is not an sglang\.Engine"):
        adopt({})
