"""What only a GPU can show. With `TEST_DEVICE=cuda`, the engine's other tests run on it too."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from steerline.errors import SteerlineError
from steerline.v1.methods_pb2 import Beam, Contrastive, Greedy, Mmi, Rerank, Sample
from steerline_workers.config import EngineConfig
from steerline_workers.engine.model.loading import load_models
from steerline_workers.engine.model.trial import forced_logits
from tests.tiny_models import ENGLISH, GROUPED, SMALL, maker, save
from tests.workers.crowd import CONTROLS, ON_DECODERS, ON_ENCODER_DECODERS, SEARCHES, STEERING
from tests.workers.harness import DEVICE, FAMILIES, LONG, Served, ask, start, tokens_of
from tests.workers.methods.test_rewriting_crowd import REQUESTS as REWRITING
from tests.workers.methods.test_trained import EACH_SEARCH, ON_ANY_MODEL
from tests.workers.methods.test_trained import ON_DECODERS as STEERING_DECODERS

pytestmark = pytest.mark.skipif(DEVICE == "cpu", reason="needs TEST_DEVICE=cuda")

WIDE = {"hidden_size": 1024, "max_position_embeddings": 2048, "initializer_range": 0.04}
# Heads of the sizes, and in the groups, that real models have.
REAL_HEADS = {
    "64": ("gpt2", SMALL | WIDE | {"num_attention_heads": 16}),
    "128 by 4": ("llama", GROUPED | WIDE | {"num_attention_heads": 8}),
    "64 by 7": ("qwen2", GROUPED | WIDE | {"num_attention_heads": 14, "hidden_size": 896}),
    "256 by 4": ("llama", GROUPED | WIDE | {"num_key_value_heads": 1}),
}
EACH_KIND = [[Greedy()], [Beam()], [Contrastive()], [Sample(top_p=0.8), STEERING[0]]]


def without_stalls(served, requests):
    torch.cuda.set_sync_debug_mode("error")
    try:
        return served.together(requests)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("shape", REAL_HEADS)
def test_long_prompts_on_real_heads_equal_the_oracles(tmp_path, shape):
    served = Served(start(save(maker(*REAL_HEADS[shape]), tmp_path), cache_size=1 << 28))
    served.check(ask(ENGLISH * 4, *methods, max_tokens=5) for methods in EACH_KIND)


@pytest.mark.parametrize("family", ["gpt2", "llama", "bart", "t5"])
def test_compiled_layers_equal_the_oracles(tiny_models, family):
    torch.compiler.reset()
    served = Served(start(tiny_models[family], compile=True))
    served.check(ask(LONG, *methods) for methods in EACH_KIND)


@pytest.mark.parametrize("name", [*FAMILIES, *REAL_HEADS])
def test_bfloat16_is_as_close_to_float32_as_in_transformers(tiny_models, tmp_path, name):
    torch.compiler.reset()
    folder = tiny_models.get(name) or save(maker(*REAL_HEADS[name]), tmp_path)
    config = EngineConfig(models=[folder], device=DEVICE, cache_size=1 << 26, max_rows=128)
    (model,) = load_models(config)
    assert model.precision == "bfloat16"
    loader = AutoModelForSeq2SeqLM if model.has_encoder else AutoModelForCausalLM
    full, half = (loader.from_pretrained(folder, dtype=t).cuda() for t in ("float32", "bfloat16"))
    torch.manual_seed(0)
    ours = theirs = 0
    for ids in torch.randint(model.vocabulary.size, (16, 1, 64), device=model.device):
        inputs = {"decoder_input_ids": ids} if model.has_encoder else {}
        with torch.inference_mode():
            right, stock = (each(ids, **inputs).logits[0].float() for each in (full, half))
        logits = forced_logits(model, ids[0].tolist(), ids[0].tolist() if inputs else [])
        ours, theirs = ours + (logits - right).abs().mean(), theirs + (stock - right).abs().mean()
    print(f"{name}: {ours / theirs:.2f} of transformers' error")
    # The two round in different places, which alone moves this by a few hundredths.
    assert ours <= 1.05 * theirs


@pytest.mark.parametrize("family", FAMILIES[:4])
def test_every_method_runs_in_bfloat16_and_none_stalls_the_device(tiny_models, family):
    served = Served(start(tiny_models[family], precision="auto"))
    requests = [
        ask(LONG, search, *controls, n=n, min_tokens=12)
        for search, n in SEARCHES
        for controls in ([], CONTROLS[:2], CONTROLS[3:], STEERING[:1])
    ]
    served.together(requests)
    calls = without_stalls(served, requests)
    assert all(len(tokens_of(call.reply)[0]) == 12 for call in calls)


@pytest.mark.parametrize("family", FAMILIES[:4])
def test_so_does_every_controller(tiny, family):
    served = Served(start(tiny[family].name, precision="auto"))
    served.controllers = tiny[family].controllers
    guided = ON_ENCODER_DECODERS if served.info.encoder_decoder else ON_DECODERS
    # A tagger's findings are read once, before its request starts.
    overlapping = [*ON_ANY_MODEL.values(), [Mmi()], guided[1], guided[-1]]
    overlapping += [] if served.info.encoder_decoder else STEERING_DECODERS.values()
    requests = [
        ask(LONG, search, *controls, n=n, min_tokens=4, max_tokens=4)
        for search, n in EACH_SEARCH
        for controls in overlapping
    ]
    costly = [*REWRITING, *(ask(LONG, Greedy(), *controls) for controls in guided)]
    costly.append(ask(LONG, Sample(), Rerank(controller="classifier", label="sky", candidates=2)))
    assert all(call.reply.outputs for call in served.together(requests + costly))
    assert all(call.reply.outputs for call in without_stalls(served, requests))


def test_a_model_that_no_graph_can_hold_still_runs(tmp_path, caplog):
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 10_000.0}
    served = Served(start(save(maker("llama", SMALL | {"rope_parameters": rope}), tmp_path)))
    assert "without CUDA graphs" in caplog.text
    served.check(ask(LONG, *methods) for methods in EACH_KIND)


def test_running_out_of_memory_fails_requests_and_not_the_engine(tmp_path):
    served = Served(start(save(maker(*REAL_HEADS["64"]), tmp_path)))
    plain, steered = ask(LONG, Greedy()), ask(LONG, Sample(), STEERING[0], n=16)
    before = served.run(plain)
    torch.cuda.empty_cache()
    total = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction(torch.cuda.memory_reserved() / total)
    ballast = []
    try:
        with pytest.raises(torch.OutOfMemoryError):
            while True:
                ballast.append(torch.empty(1 << 16, device=DEVICE))
        calls = served.together([plain, steered])
    finally:
        ballast.clear()
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert calls[1].outcome.code == "RESOURCE_EXHAUSTED"
    assert served.run(plain).outputs == before.outputs
    assert served.run(steered).outputs


def test_the_cache_comes_from_free_memory(tiny_models, monkeypatch):
    def cache_tokens(free):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (free, 1 << 40))
        return Served(start(tiny_models["gpt2"], cache_size=None)).info.cache_tokens

    slot_bytes = 4 * (2 * 2 * 32 + 32)
    assert 2 << 20 < cache_tokens(8 << 20) * slot_bytes < 8 << 20
    # No more than 64 rows could fill.
    assert 64 * 256 <= cache_tokens(1 << 36) < 65 * 256
    with pytest.raises(SteerlineError, match="do not fit"):
        start(tiny_models["gpt2"], cache_size=1 << 42)
