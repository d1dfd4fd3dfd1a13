"""What is taken from a source to steer its summary, and how the summarisers and CoCon train."""

import random

import pytest
import torch
from safetensors.torch import load_file, save

from steerline.errors import SteerlineError
from steerline.v1.methods_pb2 import Cocon, Ctrlsum, Greedy, Gsum
from steerline.v1.training_pb2 import TrainingExample
from steerline_evaluators.controllers.files import metadata_of, read_card
from steerline_evaluators.controllers.reading import Passage
from steerline_server.controllers.checking import checked_card
from steerline_workers.guidance import extracts, keywords
from steerline_workers.guidance.document import Document
from steerline_workers.training.data import Course
from steerline_workers.training.kinds import cocon
from tests.tiny_controllers import examples, shelve, train, trainer
from tests.workers.harness import SHELF, ask, texts_of
from tests.workers.test_training import examined, learner_of

SOURCE = Document(
    "Ann Lee bought a red car on Monday. It rained all day.\nBob's dog chased the car, and he "
    "laughed at it. 小猫在看星星。"
)
SUMMARY = Document("The dog of Bob chased it. Ann bought a red car.")


def test_keywords_are_the_closest_sentences_runs_in_common_with_the_summary():
    found = keywords.shared_keywords(SOURCE, SUMMARY, 3)
    code = keywords.code_of(keywords.grouped(found))
    assert code == " Ann bought red car | Bob dog chased =>"
    assert {word.text for word in found if found[word] == 0} == {"Bob", "dog", "chased"}
    assert len(keywords.grouped(keywords.shared_keywords(SOURCE, SUMMARY, 1))) == 1
    assert not keywords.shared_keywords(SOURCE, Document("Nothing alike"), 3)


def test_dropout_keeps_from_one_to_all_of_each_summary_sentences_keywords():
    found = keywords.shared_keywords(SOURCE, SUMMARY, 3)
    random.seed(0)
    draws = [[found[word] for word in keywords.thinned(found)] for _ in range(200)]
    sizes = {(each.count(0), each.count(1)) for each in draws}
    assert sizes == {(first, second) for first in (1, 2, 3) for second in (1, 2, 3, 4)}


def test_given_keywords_take_the_sources_order():
    groups = keywords.arranged(["zebra", "星星", "DOG", "red car", "ann"], SOURCE)
    assert groups == [["ann", "red car"], ["DOG"], ["星星"], ["zebra"]]


def test_a_tagger_gives_as_many_distinct_keywords_as_it_expects():
    likely = {"car": 0.9, "dog": 0.7, "the": 1, "Ann": 0.5}
    chances = {word: likely.get(word.text, 0) for word in SOURCE.words}
    assert [word.text for word in keywords.likeliest_keywords(chances)] == ["car", "dog"]
    assert keywords.grouped(keywords.likeliest_keywords(chances, 3)) == [["Ann", "car"], ["dog"]]


def test_each_length_has_more_keywords_than_the_last():
    assert keywords.counts_by_length([4, 20]) == [2, 6, 12, 20, 30]
    assert keywords.counts_by_length([0, 0]) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("kind", "guidance"),
    [
        ("keywords", "Ann bought red car | Bob dog chased"),
        ("triples", "Ann Lee; bought; a red car on Monday | Bob's; dog; chased the car"),
        (
            "sentences",
            "Ann Lee bought a red car on Monday. | Bob's dog chased the car, and he laughed at it.",
        ),
    ],
)
def test_a_perfect_tagger_finds_the_oracles_guidance(kind, guidance):
    parts, words = extracts.oracle(kind, SOURCE, SUMMARY, 2)
    assert extracts.joined(parts) == guidance
    chances = {word: float(word in words) for word in SOURCE.words}
    assert extracts.predicted(kind, SOURCE, chances, 2) == parts


def test_a_summary_is_never_its_own_guidance():
    archive = extracts.Archive(["a red car", "the red moon", "a car, a red car", "tea", "it"])
    assert archive.nearest("a red car", 3) == ["a car, a red car", "the red moon"]


WORDS = ["cat", "dog", "moon", "star"]


@pytest.mark.parametrize(
    ("family", "recipe", "control"),
    [
        ("bart", "ctrlsum {}", lambda word: Ctrlsum(controller="it", keywords=[word])),
        ("t5", "gsum {}", lambda word: Gsum(controller="it", guidance=[word])),
    ],
)
def test_a_summary_follows_its_guidance_as_it_was_taught(tiny, family, recipe, control):
    served, source = tiny[family], "the cat and the dog read to the moon and a star"
    given = examined([TrainingExample(source=source, text=word) for word in WORDS])
    recipe += " steps: 60 learning_rate: 0.02"
    served.controllers["it"] = train(served.name, recipe, given, SHELF.name)
    assert [texts_of(served.run(ask(source, Greedy(), control(w))))[0] for w in WORDS] == WORDS
    tagged = served.run(ask(source, Greedy(), type(control("a"))(controller="it")))
    assert texts_of(tagged)[0] in WORDS


def test_a_continuation_takes_in_its_content_as_it_was_taught(tiny):
    served = tiny["gpt2"]
    given = examined([TrainingExample(text=f"The {word}") for word in WORDS])
    recipe = "cocon { masked: 0 cycle: 0 } steps: 40 learning_rate: 0.03"
    served.controllers["it"] = train(served.name, recipe, given, SHELF.name)
    for word in WORDS:
        request = ask("The", Greedy(), Cocon(controller="it", content=[word]), max_tokens=4)
        assert texts_of(served.run(request))[0].startswith(f" {word}")


def test_a_position_cannot_see_the_content_that_it_must_predict(tiny_models):
    learner = learner_of(cocon.Cocon, tiny_models["gpt2"], "cocon {}")
    passages = [Passage([5, 6, 7], [3, 4])]
    states, present = learner.content([[5, 6, 7]])
    for masked, sees in ((1, [False, True, True]), (0, [True] * 3)):
        surprise = learner.surprise(
            passages, cocon.Content(states.requires_grad_(), present), masked
        )
        (gradient,) = torch.autograd.grad(surprise[0], states)
        assert gradient[0].any(1).tolist() == sees


@pytest.mark.parametrize("loss", ["null", "cycle", "adversarial"])
def test_each_of_cocons_losses_reaches_the_block(tiny_models, loss):
    def gradient(weight):
        # With no random mask, as making a discriminator moves the dice.
        weights = {"masked": 1, "null": 0, "cycle": 0, "adversarial": 0, loss: weight}
        recipe = " ".join(f"{name}: {value}" for name, value in weights.items())
        torch.manual_seed(0)
        random.seed(0)
        learner = learner_of(cocon.Cocon, tiny_models["llama"], f"cocon {{ {recipe} }} steps: 1")
        lessons = Course(examples(), learner.base, learner.card).lessons
        learner.loss(lessons).backward()
        return learner.inserts.block.narrow.weight.grad

    none, some, more = map(gradient, (0, 1, 2))
    assert not torch.allclose(none, some, atol=1e-5)
    torch.testing.assert_close(more - some, some - none, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("family", "name"), [("t5", "retrieving"), ("gpt2", "block")])
def test_a_file_can_be_imported_and_one_that_lacks_a_layer_is_refused(tiny, family, name):
    served = tiny[family]
    file = served.controllers[name]
    assert checked_card(file) == read_card(file)
    tensors = {key: each for key, each in load_file(file).items() if not key.endswith(".gain")}
    served.controllers["it"] = shelve(save(tensors, metadata_of(read_card(file), {})), SHELF.name)
    control = Gsum(controller="it") if family == "t5" else Cocon(controller="it", content=["a"])
    assert "its own layers have other shapes" in served.refusal(ask("a", control))


@pytest.mark.parametrize(
    ("family", "recipe", "sources", "phrase"),
    [
        ("gpt2", "ctrlsum {}", True, "ctrlsum needs BART or T5"),
        ("t5", "gsum {}", False, "needs a source"),
        ("t5", "cocon {}", False, "cocon needs a decoder-only model"),
        ("t5", "likelihood {}", False, "has an encoder, so every example needs a source"),
        ("gpt2", "cocon {}", True, "texts alone"),
        ("gpt2", "cocon { after: 3 }", False, "cocon.after: must be at most 2"),
        ("gpt2", "cocon {} tune: TUNE_LORA", False, "tune: must be block"),
    ],
)
def test_refusals(tiny_models, family, recipe, sources, phrase):
    with pytest.raises(SteerlineError, match=phrase):
        trainer(tiny_models[family], recipe, examples(sources=sources))
