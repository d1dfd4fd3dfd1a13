"""Float16 and int8 weights on a CPU."""

import pytest
import torch

from steerline.errors import SteerlineError
from steerline.v1.methods_pb2 import Beam, Greedy, Pplm
from tests.tiny_models import llama, save, scale
from tests.workers.harness import DEVICE, FAMILIES, LONG, PROMPTS, Served, ask, start, tokens_of

PPLM = Pplm(words=["cat"], step_size=1, gamma=1)
needs_float16 = pytest.mark.skipif(
    DEVICE != "cpu" or torch.backends.quantized.engine not in ("x86", "fbgemm"),
    reason="needs an x86 CPU",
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
@pytest.mark.parametrize("family", FAMILIES)
def test_int8_is_near_float32_and_steers(tiny, family):
    full = tiny[family]
    small = Served(start(full.name, precision="int8"))
    assert small.info.precision == "int8"
    dictated = ask(LONG, Greedy(), full.script("The dog ran to the old harbour"), max_tokens=30)
    ours, theirs = (each.run(dictated).outputs[0].log_prob for each in (small, full))
    assert ours == pytest.approx(theirs, rel=0.03) and ours != pytest.approx(theirs, rel=1e-6)
    steered = ask(LONG, Beam(), PPLM, max_tokens=3)
    scores = [each.run(steered).outputs[0].score for each in (small, full)]
    assert scores[0] == pytest.approx(scores[1], abs=0.25)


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


def test_a_precision_that_the_device_lacks_is_refused(tiny_models):
    with pytest.raises(SteerlineError, match="bfloat16 needs a GPU"):
        start(tiny_models["gpt2"], precision="bfloat16", device="cpu")


@pytest.mark.parametrize("device", ["cuda:99", "gpu", "meta"])
def test_a_device_that_is_not_there_is_refused(tiny_models, device):
    with pytest.raises(SteerlineError, match=f"device: .*'{device}'"):
        start(tiny_models["gpt2"], device=device)
