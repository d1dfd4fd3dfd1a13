import json

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steerline import SteerlineError
from steerline.catalogue import Catalogue, pack
from steerline.specs import parse_spec
from steerline.v1.methods_pb2 import (
    Ban,
    Beam,
    DiverseBeam,
    Greedy,
    Pplm,
    Require,
    Sample,
    Stop,
    Template,
)

CATALOGUE = Catalogue()


@pytest.mark.parametrize(
    ("spec", "params"),
    [
        ("greedy", Greedy()),
        ("sample:top_p=0.9,top_k=5", Sample(top_p=0.9, top_k=5)),
        (" Sample: top-p=.9, temperature=1e-1 ", Sample(top_p=0.9, temperature=0.1)),
        ("Diverse-Beam:beams=6, sibling-penalty=0", DiverseBeam(beams=6, sibling_penalty=0)),
        ("beam:early_stopping=True", Beam(early_stopping=True)),
        ("pplm:topic=space,topic=military", Pplm(topic=["space", "military"])),
        ('pplm:topic=["space","legal"],window=5', Pplm(topic=["space", "legal"], window=5)),
        (
            'pplm:bags={"words":["a"]},bags=[{"words":["b"]}]',
            Pplm(bags=[{"words": ["a"]}, {"words": ["b"]}]),
        ),
        ("ban:words=cat,hot dog", Ban(words=["cat", "hot dog"])),
        ("ban:words=猫,狗,007", Ban(words=["猫", "狗", "007"])),
        ("require:words=cat,dog,boost=2", Require(words=["cat", "dog"], boost=2)),
        (r'stop:strings="\n",strings="a, b"', Stop(strings=["\n", "a, b"])),
        ("stop:strings=，", Stop(strings=["，"])),
        ("template:text={prompt}, in short: ", Template(text="{prompt}, in short: ")),
        ("template:text=问：{prompt}，答：", Template(text="问：{prompt}，答：")),
        (
            "template:name=translate,slots.target=German",
            Template(name="translate", slots={"target": "German"}),
        ),
        (
            'template:text={A} {prompt},slots={"A":"x,y"}',
            Template(text="{A} {prompt}", slots={"A": "x,y"}),
        ),
    ],
)
def test_specs_as_people_type_them(spec, params):
    assert parse_spec(spec, CATALOGUE) == params


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("smaple", "did you mean sample?"),
        ("", "the methods are: greedy, sample"),
        ("sample:topp=1", "did you mean top_p?"),
        ("greedy:top_p=1", "the parameters are: none"),
        ("sample,top_p=1", "write sample:key=value"),
        ("ban：words=猫", "write ban:key=value"),
        ("pplm:space", "expected key=value, got 'space'; the keys are: topic"),
        ("sample:top_p=0,9", "top_p must be a finite number; got '0,9'"),
        ("sample:top_p=nan", "top_p must be a finite number"),
        ("sample:top_k=1.5", "top_k must be a whole number"),
        ("sample:top_k=99999999999", "top_k"),
        ("sample:top_k=1,top_k=2", "top_k is given twice"),
        ("beam:early_stopping=maybe", "true or false"),
        ("ban:words=", "words= has no value"),
        ("ban:words=cat, dog", 'words=["cat", "dog"] for a list, or words="cat, dog" for one'),
        ("ban:words=猫，狗", 'words=["猫", "狗"] for a list'),
        ("ban:words=cat|dog", 'words=["cat", "dog"] for a list'),
        ("ban:words=1,000", 'words="1,000" for one text'),
        ('ban:words=cat,"hot dog"', "for a list"),
        ("ban:words=[cat,dog]", 'a list as ["a","b"]'),
        ('ban:words="cat","dog"', "expected key=value"),
        ("ban:words='cat'", 'words="cat"'),
        ("ban:words=[1]", "words"),
        ("stop:strings=,", 'write strings="," for one text'),
        (r"stop:strings=\n", r'strings="\n"'),
        ("require:words=cat boost=2", "put a plain comma before boost"),
        ('template:text="{prompt}" means', "is not valid JSON"),
        ("template:slots=German", "write slots.NAME=VALUE"),
        ("template:slots.a=1,slots.a=2", "slots.a is given twice"),
        ("template:name.a=1", "name has no entries"),
        ("pplm:bags=cat", 'bags={"words": […]}'),
    ],
)
def test_unclear_specs_are_refused_with_the_right_form(spec, advice):
    with pytest.raises(SteerlineError) as refusal:
        parse_spec(spec, CATALOGUE)
    assert refusal.value.code == grpc.StatusCode.INVALID_ARGUMENT
    assert advice in refusal.value.message


@given(st.text(), st.text())
def test_any_text_can_be_quoted(first, second):
    spec = f"stop:strings={json.dumps(first)},strings={json.dumps(second, ensure_ascii=False)}"
    assert parse_spec(spec, CATALOGUE) == Stop(strings=[first, second])


def test_a_default_beam_wins_over_default_sampling():
    specs = "cocon:controller=block,content=moon", "mmi"
    search, _ = CATALOGUE.resolve(pack(parse_spec(each, CATALOGUE)) for each in specs)
    assert search == Beam()
