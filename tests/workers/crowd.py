"""Random crowds of requests that join, run and leave."""

from hypothesis import strategies as st

from steerline.v1.generation_pb2 import PRIORITY_BATCH, PRIORITY_LIVE
from steerline.v1.methods_pb2 import (
    Ban,
    Beam,
    Cocon,
    Contrastive,
    Ctrl,
    Ctrlsum,
    Dexperts,
    DiverseBeam,
    Gedi,
    Greedy,
    Gsum,
    NoRepeatNgram,
    Pplm,
    Prefix,
    RepetitionPenalty,
    Require,
    Sample,
    Stop,
    Tuned,
)
from tests.tiny_models import ENGLISH
from tests.workers.harness import PROMPTS, ask

# About 200 tokens, so that short texts attend apart from it.
VERY_LONG = ENGLISH[:310]
SEARCHES = [
    (Greedy(), 1),
    (Sample(top_p=0.7), 3),
    (Sample(temperature=0.8, top_k=5), 1),
    (Beam(beams=3), 2),
    (DiverseBeam(groups=2, sibling_penalty=0.5), 3),
    (Contrastive(k=3), 1),
    (Contrastive(k=2, alpha=0.3), 1),
]
CONTROLS = [
    RepetitionPenalty(penalty=2, include_prompt=True),
    NoRepeatNgram(size=1),
    Stop(strings=["e", "星"]),
    Ban(words=["the", "猫"]),
    Require(words=["moon"]),
]
STEERING = [
    Pplm(words=["cat", "zed"], step_size=1, gamma=1, iterations=2),
    Pplm(words=["月球"], step_size=0.5, iterations=2, window=3),
    Pplm(words=["dog"], step_size=1, iterations=1),
]
TRAINED = [
    [Prefix(controller="prefixes", label="sky")],
    [Prefix(controller="prefixes", label="law"), Prefix(controller="others", label="pets")],
    [Tuned(controller="adapter")],
    [Ctrl(controller="codes", label="pets")],
    [Dexperts(controller="others", label="sky", against=["law"])],
    [Gedi(controller="prefixes", label="pets", omega=5, filter_p=0.3)],
]
ON_DECODERS = [
    [Cocon(controller="block", content=["the moon"])],
    [Cocon(controller="block", content=["cat", "a distant star"], strength=[3, 1])],
]
ON_ENCODER_DECODERS = [
    [Ctrlsum(controller="keyworded", length=2)],
    [Ctrlsum(controller="keyworded", question="Who?")],
    [Gsum(controller="guided")],
    [Gsum(controller="guided", guidance=["the moon rose"])],
]


@st.composite
def members(draw, trained=TRAINED, steering=STEERING):
    """A request, the step at which it joins, and the one at which it is cancelled, if any."""
    search, n = draw(st.sampled_from(SEARCHES))
    request = ask(
        draw(st.sampled_from([*PROMPTS, VERY_LONG])),
        search,
        *draw(st.lists(st.sampled_from(CONTROLS), max_size=2, unique_by=type)),
        *filter(None, [draw(st.sampled_from([None] * 5 + steering))]),
        *draw(st.sampled_from([[]] * 6 + trained)),
        n=n,
        seed=draw(st.integers(0, 99)),
        min_tokens=draw(st.sampled_from([0, 7])),
        max_tokens=draw(st.integers(7, 10)),
        priority=draw(st.sampled_from([PRIORITY_LIVE, PRIORITY_BATCH])),
    )
    joins, stays = draw(st.integers(0, 20)), draw(st.sampled_from([None] * 8 + [0, 2, 5, 15]))
    return request, joins, None if stays is None else joins + stays


crowds = st.lists(members(), min_size=5, max_size=9)


def guided_crowds(has_encoder):
    guided = ON_ENCODER_DECODERS if has_encoder else ON_DECODERS * 2
    return st.lists(members(guided * 3 + TRAINED[:3], []), min_size=5, max_size=7)


def check_crowd(served, crowd):
    calls = {-1: served.submit(ask(VERY_LONG, Greedy(), min_tokens=12), stream=True)}
    for step in range(36):
        for index, (request, joins, leaves) in enumerate(crowd):
            if step == joins:
                calls[index] = served.submit(request, stream=True)
            if step == leaves:
                served.cancel(calls.pop(index))
        served.step()
    served.drain()
    served.compare(list(calls.values()))
    for call in calls.values():
        assert call.streamed == [output.text for output in call.reply.outputs]
