from steerline.v1.generation_pb2 import FINISH_REASON_END, FINISH_REASON_LENGTH
from steerline.v1.methods_pb2 import Greedy
from tests.tiny_models import CONTEXT, ENGLISH
from tests.workers.harness import PROMPTS, ask, tokens_of

MANY_PROMPTS = [*PROMPTS, *ENGLISH.replace("\n", " ").strip().split(". ")]


def test_equals_transformers_on_texts_that_vary_and_end_both_ways(served):
    requests = [ask(prompt, Greedy(), max_tokens=16) for prompt in MANY_PROMPTS]
    replies = served.check(requests, transformers=True)
    reasons = {reply.outputs[0].finish_reason for reply in replies}
    assert reasons == {FINISH_REASON_END, FINISH_REASON_LENGTH}
    assert len({token for reply in replies for token in tokens_of(reply)[0]}) > 20


def test_text_scores_and_finish_reasons_equal_the_oracle(served):
    served.check(ask(prompt, Greedy(), max_tokens=size) for prompt in PROMPTS for size in (1, 2, 9))


def test_min_tokens_equals_transformers(served):
    requests = [ask(prompt, Greedy(), min_tokens=10) for prompt in MANY_PROMPTS]
    assert all(reply.generated_tokens > 10 for reply in served.check(requests, transformers=True))


def test_a_text_may_fill_the_context(served):
    prompt = ENGLISH[:330]
    room = CONTEXT - (1 if served.stock.has_encoder else len(served.stock.encode(prompt)))
    served.check([ask(prompt, Greedy(), min_tokens=room, max_tokens=room)], transformers=True)
