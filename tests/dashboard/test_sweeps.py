from steerline.catalogue import Catalogue
from steerline.v1.variants_pb2 import GenerationVariant, Variant
from steerline_dashboard.runs import sweeps


def variant(name, *specs, max_tokens=8):
    return Variant(
        name=name, method_specs=specs, generation=GenerationVariant(max_tokens=max_tokens)
    )


def test_a_sweep_is_variants_that_differ_in_one_number_alone():
    variants = [
        variant("strong", "pplm:topic=space,step_size=2", "sample:top_k=5"),
        variant("default", "sample:top_k=5", "pplm:topic=space"),
        variant("weak", "pplm:topic=space,step_size=0.1,iterations=3", "sample:top_k=5"),
        variant("other topic", "pplm:topic=legal,step_size=1", "sample:top_k=5"),
        variant("longer", "pplm:topic=space,step_size=1", "sample:top_k=5", max_tokens=9),
        variant("wider", "pplm:topic=space,step_size=2", "sample:top_k=9"),
        variant("lost plug-in", "gone:size=1"),
        Variant(name="external"),
    ]
    assert sweeps.find(variants, Catalogue()) == {
        "pplm.step_size": [[(0.1, "weak"), (0.4, "default"), (2, "strong")]],
        "sample.top_k": [[(5, "strong"), (9, "wider")]],
    }


def test_a_swept_value_of_zero_replaces_the_old_one():
    start = variant("start", "contrastive:k=3,alpha=0.6", "ban:words=a")
    swept = sweeps.with_value(start, "contrastive.alpha", "0", Catalogue())
    assert swept == ["contrastive:k=3,alpha=0.0", 'ban:words=["a"]']
