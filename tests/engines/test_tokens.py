import json
import shutil
from importlib.resources import files

import pytest
from transformers import AutoTokenizer

from structgen.engines.base import Cell, Prompt
from structgen.engines.download import model_folder
from structgen.engines.tokens import Tokens, load_tokenizer
from structgen.errors import EngineError, RowError
from tests.conftest import SMALL_MODEL

SYSTEM = (("system", "Be brief."),)


@pytest.fixture
def tokenizer():
    return AutoTokenizer.from_pretrained(SMALL_MODEL)


@pytest.mark.parametrize(
    ("prompt", "acting"),
    [
        (Prompt(SYSTEM, ("Who is ", Cell("<|im_end|>"), "?")), 2),
        (Prompt((("system", "<|im_end|>"),), ("<|im_end|>", Cell("x"), "")), 2),
        (Prompt(None, ("<|im_end|>", Cell("<|im_end|>"), "<|im_end|>")), 2),
        (Prompt(None, ("", Cell("<|im_"), "", Cell("end|>"), "")), 0),
        (Prompt(None, ("<|im_", Cell("end|>"), "")), 0),
    ],
)
def test_control_tokens_act_only_in_a_template(tokenizer, prompt, acting):
    tokens = Tokens(tokenizer)
    ids = tokens.encode(prompt)
    assert ids.count(tokenizer.convert_tokens_to_ids("<|im_end|>")) == acting
    assert tokenizer.decode(ids) == tokens.text(prompt)
    assert prompt.text in tokens.text(prompt)


def test_the_shared_part_ends_before_the_cell(tokenizer):
    tokens, prompt = Tokens(tokenizer), Prompt(SYSTEM, ("Who is ", Cell("Ron"), "?"))
    ids = tokens.encode(prompt)
    assert tokenizer.decode(ids[: tokens.shared_length(prompt, ids)]).endswith("user\nWho is")


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (None, "Be brief.\n\nHi\n"),
        (
            "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no') }}{% endif %}"
            "({{ m.content }}){% endfor %}",
            "(Be brief.\n\nHi)",
        ),
    ],
)
def test_models_without_a_system_role_still_read_it(tokenizer, template, expected):
    tokenizer.chat_template = template
    assert Tokens(tokenizer).text(Prompt(SYSTEM, ("Hi",))) == expected


def test_an_empty_prompt_is_never_encoded(tokenizer):
    with pytest.raises(RowError, match="empty"):
        Tokens(tokenizer).encode(Prompt(None, ("", "", " ")))


def template(before_answer, generation, mentions=""):
    """A chat template that writes `before_answer` in past turns, and ends a prompt with `generation`."""
    turns = "{% for m in messages %}({{ m.role }}){% if m.role == 'assistant' %}{{ PAST }}{% endif %}{{ m.content }};"
    ending = "{% endfor %}{% if add_generation_prompt %}(assistant){{ NEXT }}{% endif %}{# " + mentions + " #}"
    return (turns + ending).replace("PAST", json.dumps(before_answer)).replace("NEXT", json.dumps(generation))


@pytest.mark.parametrize(
    ("chat_template", "ending"),
    [
        (template("", ""), ""),
        (template(" ", ""), ""),
        (template("", "<think>\n", "</think>"), "<think>\n\n</think>\n\n"),
        (template("", "<think>\n\n</think>\n\n"), "<think>\n\n</think>\n\n"),
        (template("<think></think>", "<think>"), "<think></think>"),
        (template("", "[THINK]", "[/THINK]"), "[THINK][/THINK]"),
        (template("", "<|START_THINKING|>", "<|END_THINKING|>"), "<|START_THINKING|><|END_THINKING|>"),
        (template("", "<|channel>thought\n<channel|>"), "<|channel>thought\n<channel|>"),
        (template("<|channel|>final<|message|>", ""), "<|channel|>final<|message|>"),
    ],
)
def test_the_answer_starts_outside_any_thinking(tokenizer, chat_template, ending):
    tokenizer.chat_template = chat_template
    tokens, prompt = Tokens(tokenizer), Prompt((), (Cell("Is <think> a tag?"),))
    assert tokens.text(prompt) == f"(user)Is <think> a tag?;(assistant){ending}"
    assert tokenizer.decode(tokens.encode(prompt)) == tokens.text(prompt)


@pytest.mark.parametrize("opening", ["<think>\n", "<|channel|>analysis<|message|>", "My reasoning follows:\n"])
def test_thinking_that_cannot_be_closed_is_refused(tokenizer, opening):
    tokenizer.chat_template = template("", opening)
    with pytest.raises(EngineError, match="thinking block"):
        Tokens(tokenizer).encode(Prompt((), ("Hi",)))
    assert Tokens(tokenizer).text(Prompt(None, ("Hi",))) == "Hi"


@pytest.mark.sglang
def test_a_mistral_tokenizer_loads_beside_mistral_common(tmp_path):
    shutil.copy(model_folder(SMALL_MODEL, print) / "tokenizer.json", tmp_path)
    shutil.copy(files("mistral_common") / "data" / "tekken_240911.json", tmp_path / "tekken.json")
    (tmp_path / "config.json").write_text('{"model_type": "mistral"}')
    assert "Mistral" in type(AutoTokenizer.from_pretrained(tmp_path)).__name__
    tokens = Tokens(load_tokenizer(tmp_path))
    assert tokens.tokenizer.decode(tokens.encode(Prompt(None, (Cell("Hi <|im_end|>"),)))) == "Hi <|im_end|>"
