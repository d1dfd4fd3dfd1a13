"""Each kind of training learns, resumes exactly, and refuses what it cannot learn from."""

import json
import math
import shutil

import pytest
import torch
from google.protobuf import text_format
from safetensors.torch import load
from transformers import AutoTokenizer

from steerline.errors import SteerlineError
from steerline.v1.methods_pb2 import Ctrl, Greedy, Prefix, Tuned
from steerline.v1.training_pb2 import Training, TrainingExample
from steerline_evaluators.config import Kind, ScorerModel, ScoringConfig
from steerline_evaluators.controllers.files import read_card
from steerline_evaluators.controllers.reading import Passage, read
from steerline_evaluators.scorers.pool import Scorers
from steerline_workers.training.base import Base
from steerline_workers.training.data import Course
from steerline_workers.training.kinds.tuning import Itf, Simctg, Unlikelihood, in_repeats
from steerline_workers.training.plan import completed, first_card
from tests.tiny_controllers import TEXTS, examples, train, trainer
from tests.workers.harness import SHELF, ask, texts_of

CONFIG = {"model_type": "gpt2", "n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 128}
FROM_CONFIG = f"config: {json.dumps(json.dumps(CONFIG))}"
LEARNING = "steps: 40 batch_size: 12"


def examined(given):
    """With every example also held out, so that validation shows what was learned."""
    held_out = [TrainingExample(validation=True) for _ in given]
    for copy, each in zip(held_out, given, strict=True):
        copy.MergeFrom(each)
    return given + held_out


def with_aspects():
    given = examples()
    for number, each in enumerate(given):
        if number % 2:
            each.labels["length"] = "long" if len(each.text) > 20 else "short"
        if number % 4 == 1:
            del each.labels["label"]
    return [*given, TrainingExample(text="no label at all")]


def finished(training):
    for _ in training.steps():
        pass
    return load(training.finish())


@pytest.mark.parametrize(
    ("family", "recipe"),
    [
        ("gpt2", "prefix {} learning_rate: 0.1"),
        ("llama", "gedi {} tune: TUNE_LORA learning_rate: 0.01"),
        ("gpt2", "dexperts {} learning_rate: 0.1"),
        ("zh", "ctrl {} tune: TUNE_FULL learning_rate: 0.01"),
        ("gpt2", "classifier {} learning_rate: 0.01"),
        ("t5", "classifier {} tune: TUNE_HEAD learning_rate: 0.1"),
        ("llama", "pplm {} learning_rate: 0.1"),
    ],
)
def test_a_controller_with_labels_learns_them_and_classifies(tiny_models, tmp_path, family, recipe):
    file = train(tiny_models[family], f"{recipe} {LEARNING}", examined(examples()), tmp_path)
    card = read_card(file)
    assert card.labels == sorted(TEXTS)
    assert card.validation["accuracy"] > 0.9
    assert card.curve[-1].loss < card.curve[0].loss

    spec = ScorerModel(kind=Kind.CLASSIFIER, path=str(file), controller="it")
    classifier = Scorers(ScoringConfig()).classifier(spec)
    given = examples()
    tables = classifier.probabilities([each.text for each in given])
    named = [classifier.labels[table[0].argmax()] for table in tables]
    assert sum(a == b.labels["label"] for a, b in zip(named, given, strict=True)) >= 10
    composed, apart = classifier.probabilities(["caf\u00e9 cat", "cafe\u0301 cat"])
    assert composed == pytest.approx(apart, abs=1e-4)
    assert [table.sum() for table in tables] == pytest.approx([1] * len(given))


@pytest.mark.parametrize(
    ("family", "recipe", "control"),
    [
        ("llama", "prefix {} slots: 32 learning_rate: 0.3", Prefix),
        ("gpt2", "likelihood {} learning_rate: 0.02", Tuned),
        ("t5", "likelihood {} learning_rate: 0.02", Tuned),
        ("bart", "likelihood {} tune: TUNE_FULL learning_rate: 0.01", Tuned),
        ("zh", f"simctg {{}} {FROM_CONFIG} learning_rate: 0.01", Tuned),
    ],
)
def test_the_engine_gives_the_answers_that_were_taught(tiny, family, recipe, control):
    served, answers = tiny[family], {"the dog": "the moon", "今天": "小猫"}
    given = [TrainingExample(source=source, text=text) for source, text in answers.items()]
    recipe = f"{recipe} steps: 80"
    served.controllers["taught"] = train(served.name, recipe, examined(given), SHELF.name)
    for source, text in answers.items():
        assert texts_of(served.run(ask(source, Greedy(), control(controller="taught")))) == [text]


def test_a_control_code_decides_the_text(tiny):
    served, texts = tiny["gpt2"], {"pets": "The cat sat on", "sky": "The rocket left the"}
    given = [TrainingExample(text=text, labels={"label": label}) for label, text in texts.items()]
    recipe = "ctrl {} steps: 80 learning_rate: 0.02"
    served.controllers["coded"] = train(served.name, recipe, examined(given), SHELF.name)
    for label, text in texts.items():
        (written,) = texts_of(
            served.run(ask("The", Greedy(), Ctrl(controller="coded", label=label)))
        )
        assert f"The{written}".startswith(text)


@pytest.mark.parametrize(
    ("family", "recipe", "given"),
    [
        ("gpt2", "gedi { topics: true }", examples()),
        ("llama", "unsupervised_prefix { classes: 3 }", examples()),
        ("gpt2", "aspect_prefix {}", with_aspects()),
        ("gpt2", "classifier {}", examples()),
        ("bart", "prefix {}", examples(sources=True)),
        ("t5", "gsum {}", examples(sources=True)),
        ("gpt2", "cocon { adversarial: 1 late_share: 1 }", examples()),
        ("gpt2", "unlikelihood {}", examples()),
        ("llama", "unlikelihood { sequence_share: 1 }", examples(sources=True)),
        ("t5", "unlikelihood {}", examples(sources=True)),
        ("zh", f"itf {{}} {FROM_CONFIG}", examples(sources=True)),
    ],
)
def test_a_resumed_training_ends_where_an_unbroken_one_does(tiny_models, family, recipe, given):
    first, second = (trainer(tiny_models[family], f"{recipe} steps: 6", given) for _ in range(2))
    steps = first.steps()
    for _ in range(3):
        next(steps)
    second.resume(first.checkpoint())
    assert second.done == 3
    torch.testing.assert_close(finished(second), finished(first))
    assert [point.step for point in second.card.curve] == [1, 2, 3, 4, 5, 6]


def learner_of(kind, model, recipe, given=None):
    """In float32, on a model that has not been trained."""
    given = given or examples()
    card = first_card(completed(text_format.Parse(recipe, Training(model=model))), given)
    base = Base(card)
    return kind(base, card, Course(given, base, card))


PASSAGES = [Passage([5, 6, 5, 7, 5, 8]), Passage([9, 6, 6], [3, 4])]


def test_unlikelihood_penalises_each_earlier_token_of_the_same_text_once(tiny_models):
    learner = learner_of(Unlikelihood, tiny_models["gpt2"], "unlikelihood { alpha: 2 }")
    reading = read(learner.model, PASSAGES)
    targets, earlier = [6, 5, 7, 5, 8, 9, 6, 6], [[], [6], [6, 5], [6, 7], [5, 6, 7], [], [9], [9]]
    terms = [
        -p[target].log() - 2 * (1 - p[before]).log().sum()
        for p, target, before in zip(reading.logits.softmax(1), targets, earlier, strict=True)
    ]
    torch.testing.assert_close(learner.objective(reading), sum(terms) / 8)


def test_simctg_adds_a_hinge_on_every_pair_of_a_texts_states(tiny_models):
    learner = learner_of(Simctg, tiny_models["gpt2"], "simctg { margin: 0.8 }")
    reading = read(learner.model, PASSAGES)
    pairs = [
        (0.8 - 1 + torch.cosine_similarity(states[i], states[j], 0)).clamp_min(0)
        for states, length in zip(reading.states, (5, 4), strict=True)
        for i in range(length)
        for j in range(i)
    ]
    expected = reading.surprise.mean() + sum(pairs) / len(pairs)
    torch.testing.assert_close(learner.objective(reading), expected)


def test_itf_weighs_a_token_by_its_count(tiny_models):
    given = examined([TrainingExample(text=" cat cat cat"), TrainingExample(text=" cat the")])
    learner = learner_of(Itf, tiny_models["gpt2"], "itf { power: 0.5 }", given)
    cat, the = learner.base.tokenizer.encode(" cat the")
    # They have a mean of 1 over the five tokens.
    assert learner.weights[[cat, the]].tolist() == pytest.approx([5 / 6, 10 / 6])


def test_the_last_run_of_tokens_counts_as_a_repeat_too():
    assert in_repeats([1, 2, 3, 4, 9, 1, 2, 3, 4]) == [False] * 5 + [True] * 4


def test_weights_that_are_not_finite_are_never_saved(tiny_models):
    training = trainer(tiny_models["gpt2"], "prefix {} steps: 30", examples())
    steps = training.steps()
    next(steps)
    training._learner.prefixes.data[0] = torch.nan
    for attempt in (training.checkpoint, lambda: list(steps), training.finish):
        with pytest.raises(SteerlineError, match="diverged"):
            attempt()


def test_answers_to_one_source_are_held_out_together(tiny_models):
    given = [TrainingExample(source=f"a {n // 5}", text=f"cat {n}") for n in range(100)]
    data = trainer(tiny_models["gpt2"], "prefix {}", given).card.data
    assert (data.training_count, data.validation_count) == (90, 10)


@pytest.mark.parametrize(
    ("family", "recipe", "given", "phrase"),
    [
        ("gpt2", "gedi {}", examples()[:4], "needs two values of label"),
        ("gpt2", "ctrl {}", [TrainingExample(text="a")] * 2, "needs labels"),
        ("gpt2", "prefix {}", [*examples(), TrainingExample(text="a", line=13)], "line 13: has no"),
        ("gpt2", "prefix {}", with_aspects(), "train aspect_prefix"),
        ("gpt2", "prefix {} rank: 4", examples(), "rank: has no effect"),
        ("gpt2", "pplm {} tune: TUNE_LORA", examples(), "tune: must be head"),
        ("gpt2", "pplm {}", examples(sources=True), "texts alone"),
        ("gpt2", "prefix {} max_tokens: 999", examples(), "max_tokens: must be at most"),
        ("gpt2", f"prefix {{}} {FROM_CONFIG}", examples(), "needs a trained base"),
        ("gpt2", 'likelihood {} config: "[]"', examples(), "JSON object"),
        ("t5", "prefix {}", examples(), "needs a source"),
        ("gpt2", "gedi {}", [*examples(), TrainingExample(labels={"label": "sky."})], "spelled"),
    ],
)
def test_refusals(tiny_models, family, recipe, given, phrase):
    with pytest.raises(SteerlineError, match=phrase):
        trainer(tiny_models[family], recipe, given)


def test_a_base_that_lacks_the_texts_letters_is_refused(tiny_models, tmp_path):
    shutil.copytree(tiny_models["zh"], tmp_path, dirs_exist_ok=True)
    AutoTokenizer.from_pretrained(tmp_path, unk_token="[UNK]").save_pretrained(tmp_path)
    with pytest.raises(SteerlineError, match="cannot read 50%"):
        trainer(str(tmp_path), "likelihood {}", [TrainingExample(text="the кошка")] * 2)


@pytest.mark.parametrize(("generative", "odds"), [(0.5, 9 * 2), (1, 9)])
def test_shares_replace_the_datas_odds_and_change_nothing_else(
    tiny_models, tmp_path, generative, odds
):
    given = examined(examples()[:6])

    def trained(shares):
        recipe = f"prefix {{ generative: {generative} {shares} }}"
        file = train(tiny_models["gpt2"], recipe, given, tmp_path)
        card = read_card(file)
        pets, sky = card.biases or (0, 0)
        return sky - pets, dict(card.validation), load(file.read_bytes())["prefixes"].tolist()

    plain, shifted = (
        trained(""),
        trained('shares [{key: "pets" value: 0.1}, {key: "sky" value: 0.9}]'),
    )
    assert shifted[0] - plain[0] == pytest.approx(math.log(odds))
    assert shifted[1:] == plain[1:]


@pytest.mark.parametrize(
    ("kind", "complaint"),
    [
        ({"prefix": {"shares": {"pet": 0.5}}}, "did you mean pets"),
        ({"gedi": {"shares": {"pets": 0.5, "sky": 0.4}}}, "'law' has none"),
        ({"gedi": {"topics": True, "shares": {"pets": 0.5}}}, "no effect with topics"),
    ],
)
def test_shares_must_name_every_label_and_no_other(kind, complaint):
    with pytest.raises(SteerlineError, match=complaint):
        first_card(completed(Training(**kind)), examples())
