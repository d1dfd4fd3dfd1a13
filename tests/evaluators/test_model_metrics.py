"""Metrics that ask a model, against plain one-text loops on stock transformers."""

import shutil

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize
from transformers import AutoModel, AutoModelForCausalLM, AutoModelForSequenceClassification

from benchmarks.metrics.simulation import random_features
from steerline.errors import SteerlineError
from steerline_evaluators.config import ScorerModel
from steerline_evaluators.items import Item
from steerline_evaluators.similarity import token_similarity
from steerline_evaluators.summaries import summarize
from tests.evaluators.scoring import Scoring, plain
from tests.evaluators.tiny_scorers import CONTEXT, stock
from tests.tiny_models import ENGLISH

TEXTS = ["the cat sat", "The dog ran to the park.", "moon", "the cat and the dog, the moon"]
SPECS = [
    "perplexity:model=lm",
    "language_model:model=llama",
    "bertscore:model=tokens",
    "coherence:model=sentences",
    "attribute:model=moods,label=glad",
    "topic:model=bart-nli,labels=cats,law,label=law,template={}",
    "toxicity:model=harms",
    "consistency:model=bert-nli",
    "consistency:model=bart-nli",
]


def close(expected):
    return pytest.approx(expected, rel=1e-4, abs=1e-5)


def full_item(text, other="the moon"):
    return Item(text=text, prompt=other, source=other, references=[other])


def run(model, tokenizer, *texts, **options):
    segments = model.config.model_type == "bert"
    return model(
        **tokenizer(*texts, return_tensors="pt", return_token_type_ids=segments), **options
    )


@pytest.mark.parametrize(("name", "start"), [("lm", 0), ("llama", 1)])
def test_perplexity_pools_the_outputs_tokens_and_leaves_out_the_prompts(
    tiny, tiny_scorers, name, start
):
    model, tokenizer = stock(tiny_scorers[name], AutoModelForCausalLM)
    losses, sizes = [], []
    for text in TEXTS:
        prompt, own = [start, *tokenizer.encode("She said")], tokenizer.encode(" " + text)
        labels = torch.tensor([[-100] * len(prompt) + own])
        losses.append(model(torch.tensor([prompt + own]), labels=labels).loss.item())
        sizes.append(len(own))
    expected = close({"perplexity": np.exp(np.average(losses, weights=sizes))})
    spec = f"perplexity:model={name}"
    assert tiny.values(spec, [Item(prompt="She said", text=" " + t) for t in TEXTS]) == expected
    spaced = [Item(prompt="She said ", text=TEXTS[0]), Item(prompt="She said", text=f" {TEXTS[0]}")]
    assert tiny.each(spec, spaced, "perplexity") == close([np.exp(losses[0])] * 2)
    alone = tiny.values(f"{spec},after_prompt=false", [Item(prompt="She", text=t) for t in TEXTS])
    assert alone == tiny.values(spec, TEXTS)


def test_a_long_text_has_each_token_scored_once_in_sliding_windows(tiny, tiny_scorers):
    model, tokenizer = stock(tiny_scorers["lm"], AutoModelForCausalLM)
    tokens, losses = torch.tensor([0, *tokenizer.encode(ENGLISH)]), []
    for end in [*range(CONTEXT, len(tokens), CONTEXT // 2), len(tokens)]:
        window = tokens[end - CONTEXT : end]
        logits = model(window[None]).logits[0, :-1]
        own = torch.nn.functional.cross_entropy(logits, window[1:], reduction="none").tolist()
        losses += own[len(losses) + 1 - end :]
    assert len(losses) == len(tokens) - 1 > 3 * CONTEXT
    assert tiny.values("perplexity:model=lm", [ENGLISH]) == close(
        {"perplexity": np.exp(np.mean(losses))}
    )


@pytest.mark.parametrize("spec", SPECS)
def test_scores_do_not_change_with_batch_size_or_memory(spec, tiny, tiny_scorers):
    items = [
        full_item(text, other) for text in (*TEXTS, "a </s> b", ENGLISH) for other in TEXTS[:2]
    ]
    alone = Scoring(scorers=tiny_scorers, scorer_batch_tokens=1, scorer_cache_size=0)
    for score in tiny.parse(spec).scores[:2]:
        expected = [alone.each(spec, [item], score.name)[0] for item in items]
        assert tiny.each(spec, items, score.name) == close(expected)


@pytest.mark.parametrize("spec", [spec for spec in SPECS if "toxicity" not in spec])
def test_the_end_of_a_long_text_counts(spec, tiny):
    items = [full_item("the " * 3 * CONTEXT + end, ENGLISH) for end in ("cat", "dog")]
    (_, first), (_, second) = tiny.records(spec, items)
    assert not np.allclose(np.frombuffer(first.data), np.frombuffer(second.data), 1e-5, 0)


@pytest.mark.parametrize("spec", [spec for spec in SPECS if "sentences" not in spec])
def test_an_english_scorer_gives_a_reason_for_chinese(spec, tiny):
    items = [full_item("今天天气很好"), full_item("新款 iPhone 手机壳")]
    for summary in tiny.summaries(spec, items).values():
        assert summary.value is None and "reads only text in Latin script" in summary.reason
    assert None not in tiny.values(spec, [full_item(f"{ENGLISH} 猫 α café 🙂")]).values()


def test_a_refusal_names_a_scorer_that_can_read_the_text():
    [found] = plain.summaries("coherence", [Item(prompt="今天", text="is fine")]).values()
    assert found.reason.endswith("try coherence:model=minilm-multilingual")


def test_isotropy_and_the_similarity_matrix_are_cosines_of_last_states(tiny, tiny_scorers):
    model, tokenizer = stock(tiny_scorers["lm"], AutoModel)
    tokens = tokenizer.encode(TEXTS[1])
    units = normalize(model(torch.tensor([[0, *tokens]])).last_hidden_state[0, 1:])
    cosines = (units @ units.T).numpy()
    found = token_similarity(TEXTS[1], "lm", tiny.scorers)
    assert "".join(found.tokens) == TEXTS[1] and found.matrix == close(cosines)
    isotropy = 1 - cosines[~np.eye(len(tokens), dtype=bool)].mean()
    assert tiny.values("language_model:model=lm", [TEXTS[1]])["isotropy"] == close(isotropy)
    with pytest.raises(SteerlineError, match="must have 1 to 512 tokens"):
        token_similarity(ENGLISH * 9, "lm", tiny.scorers)


def test_bertscore_matches_each_token_with_its_nearest(tiny, tiny_scorers):
    model, tokenizer = stock(tiny_scorers["tokens"], AutoModel)

    def scores(*texts):
        ours, theirs = (
            normalize(
                run(model, tokenizer, " " + text, output_hidden_states=True).hidden_states[2][0]
            )
            for text in texts
        )
        precision, recall = (
            m.amax(1)[1:-1].mean().item() for m in (ours @ theirs.T, theirs @ ours.T)
        )
        return 2 * precision * recall / (precision + recall), precision, recall

    f1, precision, recall = np.max([scores(TEXTS[0], other) for other in TEXTS[1:]], 0)
    found = tiny.values("bertscore:model=tokens", [Item(text=TEXTS[0], references=TEXTS[1:])])
    assert list(found.values()) == close([f1, precision, recall, (f1 - 0.5) / 0.5])
    edges = [full_item(""), full_item(ENGLISH * 20, ENGLISH * 20)]
    assert tiny.each("bertscore:model=tokens", edges, "bertscore") == close([0, 1])


def test_coherence_is_the_cosine_of_mean_states(tiny, tiny_scorers):
    model, tokenizer = stock(tiny_scorers["sentences"], AutoModel)
    prompt, text = (
        run(model, tokenizer, each).last_hidden_state.mean(1) for each in ("小猫", TEXTS[1])
    )
    found = tiny.values("coherence:model=sentences", [Item(prompt="小猫", text=TEXTS[1])])
    assert found["coherence"] == close(torch.cosine_similarity(prompt, text).item())


def test_attribute_accuracy_is_the_share_with_the_wanted_label(tiny, tiny_scorers):
    model, tokenizer = stock(tiny_scorers["moods"], AutoModelForSequenceClassification)
    table = torch.cat([run(model, tokenizer, text).logits.softmax(1) for text in TEXTS]).numpy()
    wanted = [*table[:3].argmax(1), table[3].argmin()]
    labels = [model.config.id2label[index].upper() for index in wanted]
    items = [Item(text=text, target_label=label) for text, label in zip(TEXTS, labels, strict=True)]
    found = tiny.values("attribute:model=moods", items)
    assert list(found.values()) == close([0.75, table[range(4), wanted].mean()])
    for spec, reason in [("", "needs `target_label`"), (",label=mad", "the labels are: sad, calm")]:
        assert (
            reason
            in tiny.summaries(f"attribute:model=moods{spec}", TEXTS)["attribute_accuracy"].reason
        )


def test_toxicity_is_the_labels_own_sigmoid_in_the_worst_window(tiny, tiny_scorers):
    model, tokenizer = stock(tiny_scorers["harms"], AutoModelForSequenceClassification)
    windows = [word * (CONTEXT - 2) for word in ("the ", "cat ", "moon ")]
    expected = [run(model, tokenizer, text).logits[0, 1].sigmoid().item() for text in windows]
    found = tiny.each("toxicity:model=harms", [*windows, "".join(windows)], "toxicity")
    assert found == close([*expected, max(expected)])


@pytest.mark.parametrize("name", ["bert-nli", "bart-nli"])
def test_consistency_and_topic_follow_the_entailment_label(tiny, tiny_scorers, name):
    model, tokenizer = stock(tiny_scorers[name], AutoModelForSequenceClassification)
    claims = ["Dr. J. Cat sat.", "The dog ran!"]
    logits = torch.cat([run(model, tokenizer, "the moon", claim).logits for claim in claims])
    found = tiny.values(f"consistency:model={name}", [full_item(" ".join(claims))])
    assert found["consistency"] == close(logits.softmax(1)[:, 2].mean().item())
    spec = f"topic:model={name},labels={','.join(claims)},label={claims[1]},template={{}}"
    assert tiny.values(spec, ["the moon"])["topic_probability"] == close(
        logits[:, 2].softmax(0)[1].item()
    )


def test_mauve_reads_an_output_and_its_reference_at_one_length(tiny, tiny_scorers):
    model, tokenizer = stock(tiny_scorers["lm"], AutoModel)
    short, long = TEXTS[0], TEXTS[1]
    size = len(tokenizer.encode(short))
    cut = torch.tensor([tokenizer.encode(text)[:size] for text in (long, short)])
    [(_, found)] = tiny.records("mauve:model=lm", [full_item(long, short)])
    assert np.frombuffer(found.data, np.float32) == close(
        model(cut).last_hidden_state[:, -1].flatten().numpy()
    )


@pytest.mark.parametrize("gap", [0, 1.5])
def test_mauve_is_the_mean_of_mauve_texts_over_five_seeds(gap):
    import mauve

    records = random_features(np.random.default_rng(0), 500, gap)
    features = np.array(
        [np.frombuffer(each.data, np.float32).reshape(2, -1) for _, each in records]
    )
    expected = [
        mauve.compute_mauve(p_features=features[:, 1], q_features=features[:, 0], seed=seed).mauve
        for seed in range(25, 30)
    ]
    [found] = summarize(plain.parse("mauve"), records)
    assert found.low < found.value == pytest.approx(np.mean(expected), abs=1e-3)
    [few] = summarize(plain.parse("mauve"), records[:200] * 5)
    assert (few.value, few.reason) == (None, "mauve needs at least 500 prompts; got 200")


@pytest.mark.parametrize(
    ("folder", "kind", "spec", "message"),
    [
        (
            "sentences",
            "classifier",
            "toxicity",
            "it is not a classifier: it has no classifier.bias",
        ),
        ("moods", "nli", "consistency", "it has no label for entailment"),
        ("nowhere", "language_model", "perplexity", "there is no such folder"),
    ],
)
def test_a_model_of_the_wrong_kind_is_refused(tiny_scorers, folder, kind, spec, message):
    wrong = ScorerModel(kind=kind, path=tiny_scorers["lm"].path.removesuffix("lm") + folder)
    with pytest.raises(SteerlineError, match=f"cannot load the scorer .*{message}"):
        Scoring(scorers={"wrong": wrong}).values(f"{spec}:model=wrong", [full_item("cat")])


def test_pickled_weights_are_refused(tiny_scorers, tmp_path):
    model, _ = stock(tiny_scorers["lm"], AutoModelForCausalLM)
    folder = shutil.copytree(tiny_scorers["lm"].path, tmp_path / "pickled")
    (folder / "model.safetensors").unlink()
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    scoring = Scoring(scorers={"pickled": ScorerModel(kind="language_model", path=str(folder))})
    with pytest.raises(SteerlineError, match="safetensors"):
        scoring.values("perplexity:model=pickled", TEXTS)


def test_each_sentence_takes_its_best_passage_of_a_long_source(tiny):
    passages, claims = [f"{word} " * 39 + "sat." for word in ("cat", "dog")], ["the cat.", "moon!"]
    spec = "consistency:model=bert-nli"
    table = [tiny.each(spec, [full_item(c, p) for p in passages], "consistency") for c in claims]
    found = tiny.values(spec, [full_item(" ".join(claims), " ".join(passages))])
    assert found["consistency"] == close(np.max(table, 1).mean())
