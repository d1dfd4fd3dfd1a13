"""What a request should return: by the oracles, and by `generate` where transformers has it."""

import copy

import torch

from tests.oracles.beam import beam, diverse_beam
from tests.oracles.contrastive import contrastive
from tests.oracles.greedy import greedy
from tests.oracles.l2w import l2w
from tests.oracles.mmi import reranked
from tests.oracles.mucoco import mucoco
from tests.oracles.sample import sample
from tests.oracles.task import Task

SEARCHES = {
    each.__name__: each for each in (greedy, sample, beam, diverse_beam, contrastive, l2w, mucoco)
}


def by_oracle(stock, request, *, notes_edges=True):
    """The outputs of a request that names its search."""
    task = Task(stock, request, notes_edges=notes_edges)
    (name,) = task.methods.keys() & SEARCHES.keys()
    for _, params, file in task.trained("mmi_rerank"):
        task.request = copy.copy(request)
        task.request.n = params.candidates
        candidates = SEARCHES[name](task, task.methods[name])
        return reranked(stock, file, params, request.prompt, candidates)[: request.n]
    return SEARCHES[name](task, task.methods[name])


def by_transformers(stock, request):
    """The tokens of a greedy or beam request's outputs, and the scores if it is beam."""
    prompt, settings = stock.encode(request.prompt), {}
    for method in request.methods:
        if method.HasField("beam"):
            settings["num_beams"] = method.beam.beams
            settings["length_penalty"] = method.beam.length_penalty
            settings["early_stopping"] = method.beam.early_stopping
        elif method.HasField("repetition_penalty"):
            settings["repetition_penalty"] = method.repetition_penalty.penalty
        elif method.HasField("no_repeat_ngram"):
            settings["no_repeat_ngram_size"] = method.no_repeat_ngram.size
    output = stock.model.generate(
        torch.tensor([prompt]),
        attention_mask=torch.ones(1, len(prompt), dtype=torch.long),
        max_new_tokens=request.max_tokens,
        min_new_tokens=request.min_tokens,
        num_return_sequences=request.n,
        pad_token_id=stock.end,
        return_dict_in_generate=True,
        output_scores=True,
        **settings,
    )
    padded = output.sequences[:, 1 if stock.has_encoder else len(prompt) :].tolist()
    tokens = [tuple(ids[: ids.index(stock.end) + 1] if stock.end in ids else ids) for ids in padded]
    return tokens, output.sequences_scores.tolist() if "num_beams" in settings else None
