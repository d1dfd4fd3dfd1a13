"""The reference packages, called as their documentation says. It runs in their own environment.

Reads {"outputs", "metrics", "encoder", "layer", "language_model"} and prints values and times.
"""

import json
import sys
import time

import bert_score
import sacrebleu
import torch
from rouge_score.rouge_scorer import RougeScorer
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.metrics.data import Output, by_system

# The fastest on a CPU of 2, 4, 8, 16 and 64, which is bert-score's default.
BATCH = 4


def corpus(score, outputs):
    return {
        system: score(
            [o.text for o in its], list(zip(*(o.references for o in its), strict=True))
        ).score
        for system, its in by_system(outputs).items()
    }


def bleu(outputs, task):
    return {"bleu": corpus(sacrebleu.BLEU(force=True).corpus_score, outputs)}


def chrf(outputs, task):
    return {"chrf": corpus(sacrebleu.CHRF().corpus_score, outputs)}


def rouge(outputs, task):
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"])
    scores = [scorer.score_multi(output.references, output.text) for output in outputs]
    return {name: [score[name].fmeasure for score in scores] for name in scorer.rouge_types}


def bertscore(outputs, task):
    # One call for all systems, so that it embeds each reference once.
    precision, recall, f1 = bert_score.score(
        [output.text for output in outputs],
        [output.references for output in outputs],
        model_type=task["encoder"],
        num_layers=task["layer"],
        batch_size=BATCH,
    )
    names = ("bertscore", "bertscore_precision", "bertscore_recall")
    return dict(zip(names, (f1.tolist(), precision.tolist(), recall.tolist()), strict=True))


@torch.inference_mode()
def perplexity(outputs, task):
    """Stock transformers, on padded batches of similar lengths."""
    tokenizer = AutoTokenizer.from_pretrained(task["language_model"])
    model = AutoModelForCausalLM.from_pretrained(task["language_model"])
    rows = tokenizer([tokenizer.bos_token + o.prompt + o.text for o in outputs]).input_ids
    given = [
        len(row) for row in tokenizer([tokenizer.bos_token + o.prompt for o in outputs]).input_ids
    ]
    order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
    found = {}
    for start in range(0, len(order), BATCH):
        chosen = order[start : start + BATCH]
        batch = torch.nn.utils.rnn.pad_sequence([torch.tensor(rows[i]) for i in chosen], True)
        for index, logits in zip(chosen, model(batch, use_cache=False).logits, strict=True):
            targets = torch.tensor(rows[index][given[index] :])
            loss = torch.nn.functional.cross_entropy(
                logits[given[index] - 1 :][: len(targets)], targets
            )
            found[index] = loss.exp().item()
    return {"perplexity": [found[index] for index in range(len(rows))]}


def main():
    task = json.load(sys.stdin)
    outputs = [Output(*fields) for fields in task["outputs"]]
    runs = {run.__name__: run for run in (bleu, chrf, rouge, bertscore, perplexity)}
    report = {"values": {}, "times": {}}
    for name in task["metrics"]:
        wall, processor = time.perf_counter(), time.process_time()
        report["values"] |= runs[name](outputs, task)
        report["times"][name] = time.perf_counter() - wall, time.process_time() - processor
    json.dump(report, sys.stdout)


if __name__ == "__main__":
    main()
