import pytest
from transformers import AutoTokenizer

from structgen.engines.base import Cell, Prompt
from structgen.engines.tokens import Tokens
from structgen.errors import RowError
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
