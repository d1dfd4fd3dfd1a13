"""Float16 weights, and the plain tensor operations that devices other than the CPU use."""

import pytest
import torch

from steerline.errors import SteerlineError
from steerline.v1.methods_pb2 import Beam, Contrastive, Greedy, Pplm, Sample
from steerline_workers.engine.model import lookup
from tests.tiny_models import llama, save, scale
from tests.workers.harness import FAMILIES, LONG, PROMPTS, Served, ask, start, tokens_of

PPLM = Pplm(words=["cat"], step_size=1, gamma=1)
needs_float16 = pytest.mark.skipif(
    torch.backends.quantized.engine not in ("x86", "fbgemm"), reason="needs an x86 CPU"
)


@needs_float16
@pytest.mark.parametrize("family", FAMILIES)
def test_float16_weights_agree_with_float32(tiny, family):
    full = tiny[family]
    half = Served(start(full.name, precision="float16"))
    assert (half.info.precision, full.info.precision) == ("float16", "float32")
    shortfalls = []
    for call in half.together(
        ask(each, Greedy(), min_tokens=50, max_tokens=50) for each in PROMPTS
    ):
        text = full.stock.start(full.stock.encode(call.request.prompt))
        for step, token in enumerate(tokens_of(call.reply)[0]):
            logits = text.logits.index_fill(0, torch.tensor(full.stock.end), -torch.inf)
            # The first and the last token may be forced.
            shortfalls += [logits.max() - logits[token]] if 0 < step < 49 else []
            text = text.extend(token, 0)
        assert call.reply.outputs[0].log_prob == pytest.approx(text.log_prob, rel=0.005)
    assert max(shortfalls) < 0.05
    assert sum(each > 0 for each in shortfalls) <= 0.02 * len(shortfalls)

    steered = ask(LONG, Beam(), PPLM, max_tokens=3)
    scores = [each.run(steered).outputs[0].score for each in (half, full)]
    assert scores[0] == pytest.approx(scores[1], abs=0.05)


@needs_float16
def test_auto_is_float16_unless_that_damages_the_model(tiny_models, tmp_path):
    def fragile():
        model, tokenizer = llama()
        # The same function, with weights too small for float16.
        scale(model, v_proj=1e-7, o_proj=1e7)
        return model, tokenizer

    folder = save(fragile, tmp_path)
    engine = start(folder, tiny_models["gpt2"], precision="auto")
    assert [model.precision for model in engine.models] == ["float32", "float16"]
    Served(engine).check([ask(LONG, Greedy())], transformers=True)
    with pytest.raises(SteerlineError, match="in float16"):
        start(folder, precision="float16")


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_the_path_for_other_devices_equals_the_oracles(tiny_models, family, monkeypatch):
    monkeypatch.setattr(lookup, "InPlaceLookup", lookup.Lookup)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    served = Served(start(tiny_models[family], prompt_chunk=16))
    methods = [[Beam(beams=2), PPLM], [Sample(top_p=0.8)], [Contrastive()], [Greedy(), PPLM]]
    served.check(
        ask(prompt, *each, max_tokens=6) for prompt, each in zip(PROMPTS, methods, strict=True)
    )
