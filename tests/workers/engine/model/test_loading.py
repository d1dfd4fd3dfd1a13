"""Which models load, and that those which do run as in transformers."""

import shutil

import pytest
import torch
import transformers
from grpc import StatusCode
from safetensors.torch import load_file

from steerline.errors import SteerlineError
from steerline.v1.methods_pb2 import Beam, Contrastive, Greedy, Pplm, Sample
from tests.tiny_models import GROUPED, SMALL, maker, save
from tests.workers.harness import LONG, PROMPTS, Served, ask, start, tokens_of

GATED_T5 = {
    "d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4,
    "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "decoder_start_token_id": 0,
    "initializer_factor": 0.7,
}  # fmt: skip


def refusal(name, **settings):
    with pytest.raises(SteerlineError) as raised:
        start(str(name), **settings)
    assert raised.value.code == StatusCode.FAILED_PRECONDITION
    assert str(name) in raised.value.message and "\n" not in raised.value.message
    return raised.value.message.replace(str(name), "")


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("qwen2", GROUPED),
        ("mistral", GROUPED | {"sliding_window": None}),
        ("gpt_neox", SMALL),
        ("opt", SMALL | {"ffn_dim": 64, "word_embed_proj_dim": 16, "init_std": 0.25}),
        ("t5", GATED_T5),
    ],
)
def test_other_architectures_equal_transformers_and_the_oracles(tmp_path, kind, settings):
    served = Served(start(save(maker(kind, settings), tmp_path), prompt_chunk=16))
    requests = [ask(prompt, search) for prompt in PROMPTS for search in (Greedy(), Beam())]
    served.check(requests, transformers=True)
    pplm = Pplm(words=["cat"], step_size=0.5, gamma=1)
    served.check([ask(LONG, Contrastive()), ask(LONG, Beam(beams=2), pplm, max_tokens=4)])


def test_ids_past_the_tokenizers_vocabulary_are_never_written(tmp_path):
    served = Served(start(save(maker("llama", SMALL, spare_ids=400), tmp_path)))
    searches = [[Sample(temperature=5)], [Greedy()], [Beam()], [Contrastive()], [Pplm(words=["a"])]]
    for call in served.together(ask(LONG, *methods, min_tokens=12) for methods in searches):
        assert max(tokens_of(call.reply)[0]) < len(served.stock.tokenizer)


@pytest.mark.parametrize(
    ("kind", "settings", "reason"),
    [
        ("mistral", GROUPED | {"sliding_window": 200}, "sliding"),
        ("qwen2", GROUPED | {"use_sliding_window": True, "max_window_layers": 1}, "sliding"),
        ("bloom", {"hidden_size": 32}, "ALiBi"),
        ("falcon", SMALL | {"alibi": True}, "ALiBi"),
        ("mamba", {"hidden_size": 32, "num_hidden_layers": 2}, "recurrent"),
        ("rwkv", {"hidden_size": 32, "num_hidden_layers": 2}, "recurrent"),
        ("pegasus", {}, "pegasus"),
    ],
)
def test_an_architecture_that_would_run_wrongly_is_refused_by_name(
    tmp_path, kind, settings, reason
):
    transformers.AutoConfig.for_model(kind, **settings).save_pretrained(tmp_path)
    assert reason in refusal(tmp_path)


@pytest.mark.parametrize(
    ("kind", "loader"),
    [
        ("llama", "AutoModelForSequenceClassification"),
        ("bert", "AutoModel"),
        ("bert", "AutoModelForMaskedLM"),
    ],
)
def test_a_model_that_does_not_generate_is_refused_as_such(tmp_path, kind, loader):
    for part in maker(kind, SMALL, loader=loader)():
        part.save_pretrained(tmp_path)
    assert "not a text generator" in refusal(tmp_path)


def test_pickled_weights_are_refused(tiny_models, tmp_path):
    folder = shutil.copytree(tiny_models["gpt2"], tmp_path / "model")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert "safetensors" in refusal(folder)


def test_an_empty_folder_and_a_useless_cache_are_refused(tiny_models, tmp_path):
    refusal(tmp_path)
    assert "cache_size" in refusal(tiny_models["gpt2"], cache_size=1000)
