import os
import subprocess
import sys
from typing import Literal
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from pydantic import BaseModel
from tokenizers import normalizers
from transformers import AutoModelForCausalLM

import structgen
from structgen.compiler.grammar import Grammar
from structgen.engines.base import Cell, Prompt, Request
from structgen.engines.download import model_folder
from structgen.engines.local import load, machine
from structgen.engines.local.cpu import CpuRunner
from structgen.engines.local.engine import LocalEngine
from structgen.engines.local.gpu.runner import GpuRunner
from structgen.engines.local.loading import make_runner
from structgen.engines.local.plain import PlainRunner
from structgen.engines.local.runner import Stream
from structgen.engines.local.vocabulary import Vocabulary
from structgen.engines.tokens import load_tokenizer
from structgen.errors import EngineError
from structgen.sampling import check_sampling
from structgen.settings import load_settings
from tests.conftest import SMALL_MODEL
from tests.engines.local.tiny import tiny_network, tiny_runner

GREEDY = {"temperature": 0}
NAMES = ["Hermione Granger", "Ron Weasley", "Luna Lovegood", "Zoë 日本", "Albus Percival Wulfric Brian Dumbledore"]


class Character(BaseModel):
    name: str
    favourite_school_subject: Literal["Potions", "Defence Against the Dark Arts"]


@pytest.fixture
def tiny(tokenizer):
    """Opens an engine on a random model whose cache holds so many tokens, and records what its runner is fed."""
    engines = []

    def start(tokens=10_000):
        runner, vocabulary = tiny_runner(tokenizer, tokens)
        engines.append(LocalEngine(runner, vocabulary, 1))
        engines[-1].model = engines[-1].identity = "tiny"
        engines[-1].steps, engines[-1].runner = runner.steps, runner
        return engines[-1]

    yield start
    for engine in engines:
        engine.close()


def texts(engine, rows, **sampling):
    result = structgen.generate(rows, None, "Tell me about {{name}}.", sampling=GREEDY | sampling, engine=engine)
    return [record["raw"] for record in result.records()]


def test_a_greedy_answer_does_not_depend_on_its_batch(local_engine):
    def answers(names):
        return structgen.generate(names, Character, "Who is {{name}}?", sampling=GREEDY, engine=local_engine).records()

    for together, name in zip(answers(NAMES), NAMES, strict=True):
        (alone,) = answers([name])
        assert together["status"] == "valid"
        assert together["raw"] == alone["raw"]
        assert together["confidence"] == pytest.approx(alone["confidence"], rel=1e-2)


def test_greedy_text_is_that_of_transformers(local_engine, tokenizer):
    network = AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype=torch.float32)
    chat = [{"role": "user", "content": "Tell me about Paris."}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    expected = network.generate(**inputs, max_new_tokens=12, do_sample=False)[0, inputs["input_ids"].shape[1] :]
    assert texts(local_engine, ["Paris"], max_new_tokens=12) == [tokenizer.decode(expected)]


def test_granite_has_the_confidence_of_its_ordinary_forward_pass():
    folder = model_folder("ibm-granite/granite-4.0-350m", print)
    network = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    vocabulary = Vocabulary(load_tokenizer(folder), network)
    prompt, regex = Prompt((), ("Which subject does ", Cell("Luna"), " like?")), "Potions|Charms|Flying"
    request = Request(prompt, check_sampling(GREEDY), Grammar(regex, regex))
    answers = []
    for make in (PlainRunner, make_runner):  # The second changes the network.
        runner = make(network, 1 << 26)
        with LocalEngine(runner, vocabulary, 1) as engine:
            answers.append(engine.submit(request).result())
    ordinary, tuned = (sum(logprob for _, logprob in answer.tokens) for answer in answers)
    assert type(runner) is CpuRunner
    assert answers[0].text == answers[1].text
    assert ordinary < -0.05
    assert tuned == pytest.approx(ordinary, rel=1e-3)


def test_forced_text_takes_no_step_and_keeps_its_usual_tokens(tiny, tokenizer):
    class Flags(BaseModel):
        is_a_member_of_the_order: bool
        has_ever_played_quidditch: bool

    engine = tiny()
    (record,) = structgen.generate(["x"], Flags, "{{name}}", sampling=GREEDY, chat=False, engine=engine).records()
    assert record["status"] == "valid"
    (first,), (second,) = engine.steps
    assert first == tokenizer.encode('x{"is_a_member_of_the_order":')
    key = tokenizer.encode(', "has_ever_played_quidditch":')
    assert second[-len(key) :] == key


@pytest.mark.parametrize("make", [make_runner, GpuRunner])
def test_a_draft_from_the_row_saves_steps_and_changes_no_answer(tokenizer, make):
    network = AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype=torch.float32)
    runner, vocabulary = make(network, 1 << 25), Vocabulary(tokenizer, network)
    runner.run = Mock(wraps=runner.run)
    row = Cell("We met at the Old Kingfisher Arms Hotel near Blackwater Bridge")
    prompt = Prompt(None, ("Text: ", row, '. The same again: {"text": "We met at'))
    regex = "( [A-Za-z]+){1,6} near [A-Za-z ]{1,20}"
    request = Request(prompt, check_sampling(GREEDY | {"max_new_tokens": 12}), Grammar(regex, regex))
    answers, steps = [], []
    with LocalEngine(runner, vocabulary, 1) as engine:
        for runner.spare_tokens in (0, 8):
            runner.run.reset_mock()
            answers.append(engine.submit(request).result())
            steps.append(runner.run.call_count)
    assert answers[0].text == answers[1].text
    assert np.array(answers[1].tokens) == pytest.approx(np.array(answers[0].tokens), abs=1e-3)
    assert steps[1] <= steps[0] / 2


@pytest.mark.parametrize("tokens", [10_000, 60])
def test_wrong_drafts_change_no_answer(tiny, tokens):
    rows, found = ["3 1 4 1 5 9 2 6 5 3 5 8 9 7", "2 7 1 8 2 8 0 4"], []
    for spare in (0, 16):
        engine = tiny(tokens)
        engine.runner.spare_tokens = spare
        answers = texts(engine, rows, regex="([0-9] ){4}[0-9]")
        found.append((answers, sum(len(piece) for step in engine.steps for piece in step)))
    assert found[0][0] == found[1][0]
    assert found[0][1] < found[1][1], "no draft was wrong"


@torch.inference_mode()
def test_the_last_layer_feeds_forward_only_the_tokens_that_are_read(tokenizer):
    network, seen = tiny_network(tokenizer), []
    network.model.layers[-1].mlp.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[0].shape[1]))
    make_runner(network, 1 << 16, "int8-weights").feed([(Stream([5] * 30), 30), (Stream([6] * 9), 8)], [29])
    assert seen == [1]


def test_a_small_cache_changes_no_answer(tiny):
    rows = [f"number {number}" for number in range(8)]
    roomy, tight = tiny(), tiny(tokens=170)
    assert texts(tight, rows, max_new_tokens=60) == texts(roomy, rows, max_new_tokens=60)
    fed = [sum(len(piece) for step in engine.steps for piece in step) for engine in (roomy, tight)]
    assert fed[1] > fed[0], "no row had to give up its slots"


def test_a_row_larger_than_the_cache_fails_alone(tiny):
    rows = ["a", "word " * 200, "b"]
    records = structgen.generate(rows, None, "{{name}}", sampling={"regex": "x|y"}, engine=tiny(tokens=100)).records()
    assert [record["status"] for record in records] == ["valid", "error", "valid"]
    assert "STRUCTGEN_CACHE_MB" in records[1]["error"]


def test_a_fault_in_the_model_ends_runs_with_its_cause(tiny):
    def fail(pieces, reads):
        raise MemoryError("out of memory")

    engine = tiny()
    engine.runner.run = fail
    for _ in range(2):
        with pytest.raises(EngineError, match="out of memory"):
            texts(engine, ["a", "b"])


@pytest.mark.parametrize("text", ["<filename>", "a<|im_end|>b", "<|endoftext|><|im_start|>"])
def test_a_literal_that_spells_a_special_token_is_written_as_text(tiny, text):
    class Tag(BaseModel):
        alone: Literal[text]
        chosen: Literal[text, text + "s"]

    (record,) = structgen.generate(["x"], Tag, "{{name}}", sampling=GREEDY, engine=tiny()).records()
    assert record["output"]["alone"] == record["output"]["chosen"].removesuffix("s") == text


@pytest.mark.parametrize("text", ["\u095c", "5 \u2126", "cafe\u0301 noir"])
def test_forced_text_keeps_its_bytes_under_a_normaliser(text):
    tokenizer = load_tokenizer(model_folder(SMALL_MODEL, print))
    tokenizer.backend_tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    network, regex = tiny_network(tokenizer), f"X{text}!"
    with LocalEngine(make_runner(network, 1 << 16), Vocabulary(tokenizer, network), 1) as engine:
        request = Request(Prompt(None, ("a",)), check_sampling(GREEDY), Grammar(regex, regex))
        assert engine.submit(request).result().text == regex


@pytest.mark.parametrize(
    "regex",
    [
        r'\{"team": "(billing|technical|sales)"\}',
        r'\{"team": (null|"(billing|bill_payment|bills|billion)"), "urgent": (true|false)\}',
    ],
)
def test_a_sampled_answers_probability_is_that_of_its_text(local_engine, regex):
    prompt = Prompt((), ("Which team, billing, technical or sales? I was charged twice. Answer in JSON.",))
    settings = [GREEDY, *({"temperature": 1.5, "sampling_seed": seed} for seed in range(24))]
    futures = [local_engine.submit(Request(prompt, check_sampling(one), Grammar(regex, regex))) for one in settings]
    greedy, *samples = (future.result() for future in futures)
    same = [sample.tokens for sample in samples if sample.text == greedy.text]
    assert 0 < len(same) < len(samples)
    for tokens in same:
        assert np.array(tokens) == pytest.approx(np.array(greedy.tokens), abs=1e-3)


def test_a_regex_that_takes_too_long_fails_its_row(tiny):
    sampling = GREEDY | {"regex": "(.{0,300}[aeiou ].{0,40}){50,300}"}
    (record,) = structgen.generate(["x"], None, "{{name}}", sampling=sampling, engine=tiny()).records()
    assert "takes too long" in record["error"]


def test_tokens_left_counts_down_to_the_cache(tiny, tokenizer):
    prompt = Prompt(None, (Cell("one two three"),))
    assert tiny(tokens=100).tokens_left(prompt) == 97
    assert tiny(tokens=2).tokens_left(prompt) == -1


@pytest.mark.skipif(not machine.is_x86(), reason="int8 is for x86 processors")
@pytest.mark.parametrize(
    ("family", "kernels", "precision", "reason"),
    [
        ("llama", "right", "int8", ""),
        ("llama", "wrong", "int8-weights", "kernels"),
        ("llama", "missing", "int8-weights", "kernels"),
        ("bloom", "right", "float32", "architecture"),
    ],
)
def test_int8_gives_way_where_it_cannot_run(tokenizer, tmp_path, monkeypatch, family, kernels, precision, reason):
    tiny_network(tokenizer, family).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    monkeypatch.setenv("STRUCTGEN_DTYPE", "int8")
    monkeypatch.setattr(machine, "precisions", lambda: ["int8", "int8-weights", "float32"])
    if kernels == "wrong":
        monkeypatch.setattr("structgen.engines.local.int8.attention._attend", lambda *arguments: None)
    if kernels == "missing":
        monkeypatch.setitem(sys.modules, "structgen.engines.local.int8", None)
    with structgen.open_engine("local", model=tmp_path) as engine:
        assert (engine.precision, engine.identity.split()[-1]) == (precision, precision)
        assert reason in engine.reason
        assert [len(text) for text in texts(engine, NAMES, regex="[0-9]{5}")] == [5] * len(NAMES)


def test_8_bit_weights_need_no_numba(tokenizer, tmp_path):
    tiny_network(tokenizer).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    code = f"import sys, structgen; structgen.open_engine('local', {str(tmp_path)!r}); sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"STRUCTGEN_DTYPE": "int8-weights"}, check=True)


def test_the_identity_of_version_1_stays(local_engine):
    revision = model_folder(SMALL_MODEL, print).name
    assert local_engine.identity_v1 == f"local {SMALL_MODEL} {revision} torch.float32"


def test_a_gpu_that_torch_cannot_use_is_an_engine_error():
    with pytest.raises(EngineError, match="torch cannot use the GPU"):
        load(SMALL_MODEL, load_settings(), print, "cuda:99")


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(EngineError, match="cannot be loaded"):
        structgen.open_engine("local", model=tmp_path)
