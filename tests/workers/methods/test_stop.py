import pytest

from steerline.v1.generation_pb2 import FINISH_REASON_END, FINISH_REASON_STOP
from steerline.v1.methods_pb2 import Beam, Contrastive, DiverseBeam, Greedy, Require, Sample, Stop
from tests.workers.harness import LONG, ask


@pytest.mark.parametrize(
    ("written", "strings", "kept"),
    [
        ("The cat sat on", ["t sa"], "The ca"),
        ("The planet", ["lan", "pla"], "The "),
        ("The cat", ["The"], ""),
        ("ab aab aaab", ["aaab"], "ab aab "),
        ("火箭飞向太空", ["向太"], "火箭飞"),
        ("up 🚀🦓 go", ["🦓"], "up 🚀"),
        ("The cat sat", ["sat on", "CAT", "prompt"], None),
    ],
)
def test_a_text_and_its_stream_end_just_before_the_first_string(tiny, written, strings, kept):
    served = tiny["gpt2"]
    request = ask("prompt", Greedy(), served.script(written), Stop(strings=strings), max_tokens=30)
    (call,) = served.together([request], stream=True)
    (output,) = call.reply.outputs
    assert call.streamed == [output.text] == [written if kept is None else kept]
    assert output.finish_reason == (FINISH_REASON_END if kept is None else FINISH_REASON_STOP)


def test_equals_the_oracle_with_every_search_and_overrides_min_tokens(served):
    requests = []
    for search in (Greedy(), Sample(), Beam(), DiverseBeam(), Contrastive()):
        text = served.run(ask(LONG, search, min_tokens=12)).outputs[0].text
        text = text.replace("\ufffd", "").ljust(4, "x")
        requests.append(ask(LONG, search, Stop(strings=[text[2:4], text[-1]]), min_tokens=12))
    reasons = [reply.outputs[0].finish_reason for reply in served.check(requests)]
    assert FINISH_REASON_STOP in reasons


def test_a_string_counts_only_once_the_required_words_are_in(tiny):
    served = tiny["gpt2"]
    methods = served.script("A. The moon. On"), Require(words=["moon"]), Stop(strings=["."])
    (call,) = served.together([ask("a", Greedy(), *methods, max_tokens=30)], stream=True)
    assert call.streamed == [call.reply.outputs[0].text] == ["A. The moon"]
