import json

import pytest
import torch
from safetensors.torch import save_file
from transformers import BertConfig, BertModel, BertTokenizer

from structgen.errors import EngineError
from structgen.learning.default_model import ACCURATE, MULTILINGUAL, QUICK, default_model
from structgen.learning.embedding import load_embedder

VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "query", "passage", ":", "red", "fox"]


def quiet(*_):
    pass


def tiny_model(folder, pooling, dense=None, **settings):
    """Saves a model, and returns a function from a text to its token vectors."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    network = BertModel(BertConfig(vocab_size=len(VOCABULARY), **sizes)).eval()
    tokenizer = BertTokenizer(vocab={token: place for place, token in enumerate(VOCABULARY)})
    network.save_pretrained(folder), tokenizer.save_pretrained(folder)
    layer = {"in_features": 8, "out_features": 3, "bias": False, "activation_function": "torch.nn.Tanh"}
    modules = {"Pooling": pooling} | ({} if dense is None else {"Dense": layer})
    for kind, config in modules.items():
        (folder / kind).mkdir()
        (folder / kind / "config.json").write_text(json.dumps(config))
    if dense is not None:
        save_file({"linear.weight": dense}, folder / "Dense/model.safetensors")
    (folder / "modules.json").write_text(json.dumps([{"path": kind, "type": f"models.{kind}"} for kind in modules]))
    (folder / "config_sentence_transformers.json").write_text(json.dumps(settings))
    return lambda text: network(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].detach()


def embeds_as(folder, text, expected, **how):
    vector = load_embedder(str(folder), quiet).embed(["red fox red fox", text], **how)[1].float()
    return torch.allclose(vector, expected / expected.norm(), atol=2e-3)


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, lambda states: states.mean(dim=0)),
        ({"pooling_mode_mean_tokens": False, "pooling_mode_cls_token": True}, lambda states: states[0]),
        ({"pooling_mode_max_tokens": True}, lambda states: states.amax(dim=0)),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
    ],
)
def test_the_models_own_pooling_is_used(tmp_path, pooling, pool):
    states = tiny_model(tmp_path, pooling)
    assert embeds_as(tmp_path, "fox", pool(states("fox")))


def test_dense_layers_follow_the_pooling(tmp_path):
    states = tiny_model(tmp_path, {}, weights := torch.linspace(-1, 1, 24).reshape(3, 8))
    assert embeds_as(tmp_path, "fox", (weights @ states("fox").mean(dim=0)).tanh())


@pytest.mark.parametrize(
    ("name", "prompts"), [("own", {"query": "query: ", "passage": "passage: "}), ("e5-small-v2", {})]
)
def test_the_models_own_prefixes_are_used(tmp_path, name, prompts):
    states = tiny_model(tmp_path / name, {}, prompts=prompts)
    assert embeds_as(tmp_path / name, "fox", states("query: fox").mean(dim=0))
    assert embeds_as(tmp_path / name, "fox", states("passage: fox").mean(dim=0), as_documents=True)


def test_an_unknown_pooling_is_refused(tmp_path):
    tiny_model(tmp_path, {"pooling_mode_weightedmean_tokens": True})
    with pytest.raises(EngineError, match="weightedmean"):
        load_embedder(str(tmp_path), quiet)


ENGLISH = ["My card has not arrived yet", "Why was I charged twice?", "Chemical Engineers", "Order 4471-B"]


@pytest.mark.parametrize(
    ("texts", "chars", "model"),
    [
        (ENGLISH, 1_000, ACCURATE),
        (ENGLISH, 1_000_000, QUICK),
        (["12", ""], 2, ACCURATE),
        (["Meine Karte ist noch nicht angekommen", "Warum wurde doppelt abgebucht?"], 99, MULTILINGUAL),
        (["Je voudrais changer mon code secret", "Ma carte est bloquée depuis hier"], 99, MULTILINGUAL),
        (["enfermera", "carpintero", "conductor de autobús"], 99, MULTILINGUAL),
        (["我的卡还没有到", "Где моя карта?"], 99, MULTILINGUAL),
        ([*ENGLISH, "Mi tarjeta todavía no ha llegado"], 99, MULTILINGUAL),
    ],
)
def test_the_default_model_suits_the_language_and_the_size(texts, chars, model):
    assert default_model([ENGLISH, texts], chars, quiet) == model
