from concurrent.futures import Future
from typing import Literal

import pytest
import torch
from pydantic import BaseModel
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import structgen
from structgen.engines.local import machine
from structgen.engines.local.engine import LocalEngine
from structgen.engines.local.loading import make_runner
from structgen.engines.local.scheduler import Scheduler
from structgen.engines.local.vocabulary import Vocabulary
from structgen.errors import EngineError
from structgen.job import Job
from tests.conftest import SMALL_MODEL

GREEDY = {"temperature": 0}
NAMES = ["Hermione Granger", "Ron Weasley", "Luna Lovegood", "Zoë 日本", "Albus Percival Wulfric Brian Dumbledore"]


class Character(BaseModel):
    name: str
    favourite_school_subject: Literal["Potions", "Defence Against the Dark Arts"]


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(SMALL_MODEL)


def tiny_network(tokenizer, family="llama"):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
    ends = {"eos_token_id": tokenizer.eos_token_id, "bos_token_id": None}
    config = AutoConfig.for_model(family, vocab_size=len(tokenizer) + 64, initializer_range=1.0, **sizes, **ends)
    return AutoModelForCausalLM.from_config(config).eval()


@pytest.fixture
def tiny(tokenizer):
    """Opens an engine on a random model whose cache holds so many tokens, and records what its runner is fed."""
    engines = []

    def start(tokens=10_000):
        network = tiny_network(tokenizer)
        runner = make_runner(network, tokens * 256)
        steps, feed = [], runner.feed

        def recorded(pieces):
            steps.append([stream.ids[stream.fed : stream.fed + count] for stream, count in pieces])
            return feed(pieces)

        runner.feed = recorded
        engines.append(LocalEngine(runner, Vocabulary(tokenizer, network), 1))
        engines[-1].steps, engines[-1].runner = steps, runner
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


@torch.inference_mode()
def test_the_prefix_runs_once_and_waiting_rows_take_free_places(tiny, tokenizer):
    engine = tiny()
    scheduler = Scheduler(engine.runner, engine._vocabulary)
    plan = Job(None, "Tell me about {{name}}.", GREEDY | {"regex": "[a-z]{1,30}"}).planner(["name"])
    futures = [Future() for _ in range(150)]
    scheduler.waiting.extend((plan({"name": str(at)}, at, 0).request, future) for at, future in enumerate(futures))
    while scheduler.step():
        assert not scheduler.waiting or len(scheduler._running) == engine.runner.max_rows
    assert all(future.result(0).finish == "end" for future in futures)
    (tell,) = tokenizer.encode("Tell")
    assert sum(piece.count(tell) for step in engine.steps for piece in step) == 1


def test_a_small_cache_changes_no_answer(tiny):
    rows = [f"number {number}" for number in range(8)]
    roomy, tight = tiny(), tiny(tokens=170)
    assert texts(tight, rows, max_new_tokens=60) == texts(roomy, rows, max_new_tokens=60)
    fed = [sum(len(piece) for step in engine.steps for piece in step) for engine in (roomy, tight)]
    assert fed[1] > fed[0], "no row had to give up its cells"


def test_a_row_larger_than_the_cache_fails_alone(tiny):
    rows = ["a", "word " * 200, "b"]
    records = structgen.generate(rows, None, "{{name}}", sampling={"regex": "x|y"}, engine=tiny(tokens=100)).records()
    assert [record["status"] for record in records] == ["valid", "error", "valid"]
    assert "STRUCTGEN_CACHE_MB" in records[1]["error"]


def test_a_fault_in_the_model_ends_runs_with_its_cause(tiny):
    def fail(pieces):
        raise MemoryError("out of memory")

    engine = tiny()
    engine.runner.feed = fail
    for _ in range(2):
        with pytest.raises(EngineError, match="out of memory"):
            texts(engine, ["a", "b"])


def test_another_architecture_loads_from_a_folder(tokenizer, tmp_path):
    tiny_network(tokenizer, "gpt_neox").save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    with structgen.open_engine("local", model=tmp_path) as engine:
        assert [len(text) for text in texts(engine, NAMES, regex="[0-9]{5}")] == [5] * len(NAMES)


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(EngineError, match="cannot be loaded"):
        structgen.open_engine("local", model=tmp_path)


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "150000 100000", "memory.max": "1000"},
        {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000", "memory/memory.limit_in_bytes": "1000"},
    ],
)
def test_a_containers_limits_count(files, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine.cores(tmp_path) == 1
    assert machine.free_memory(tmp_path) <= 1000


def test_no_quota_means_every_core(tmp_path):
    (tmp_path / "cpu.max").write_text("max 100000")
    assert machine.cores(tmp_path) == machine.cores(tmp_path / "missing")
