import json
from random import Random

import pytest

from structgen.compiler import compile_schema
from tests.compiler.engines import CASES, LLGuidance, Python, XGrammar, define


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_case_holds_in_every_engine(case):
    model = define(case["source"])
    constraint = compile_schema(model)
    assert constraint.checked_after == []
    regex, compact = constraint._grammar
    walkers = [XGrammar(regex), LLGuidance(compact)]
    for engine in [*walkers, LLGuidance(regex), Python(regex), Python(compact)]:
        for value in case["accept"]:
            assert engine.admits(json.dumps(value, ensure_ascii=False)), (engine, value)
        for text in case["reject"]:
            assert not engine.admits(text), (engine, text)
    random = Random(0)
    for engine in walkers:
        texts = engine.walks(random, 15, json.dumps(case["accept"], ensure_ascii=False))
        assert texts
        for text in texts:
            model.model_validate_json(text)
