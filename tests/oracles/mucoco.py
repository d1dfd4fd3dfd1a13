"""MuCoCO with autograd: each step reads each length as straight-through points on the simplex."""

import math
from functools import cache, reduce

import torch
import transformers
from torch.nn.functional import cosine_similarity, normalize, one_hot

from steerline.v1.generation_pb2 import FINISH_REASON_FALLBACK
from steerline.v1.methods_pb2 import Beam
from tests.oracles.beam import beam
from tests.oracles.l2w import probability
from tests.oracles.mmi import framed
from tests.oracles.stock import fork
from tests.oracles.task import TIE


@cache
def _table(model):
    embed = model.get_decoder().embed_tokens if model.config.is_encoder_decoder else None
    embed = embed or model.get_input_embeddings()
    return embed(torch.arange(embed.num_embeddings))


@cache
def _body(file):
    """A classifier's base, with its adapter."""
    model = transformers.AutoModel.from_pretrained(file.card["base"]["name"], dtype=torch.float32)
    return file.merged_into(model.eval().requires_grad_(False))


@cache
def _textless(stock):
    return [*stock.tokenizer.all_special_ids, stock.end] + [
        token for token, added in stock.tokenizer.added_tokens_decoder.items() if added.special
    ]


def _classifier(stock, file, params):
    model = _body(file)
    body = model.get_encoder() if model.config.is_encoder_decoder else model
    table, around = _table(model), framed(stock, [-1], closed=stock.has_encoder)
    before, after = around[: around.index(-1)], around[around.index(-1) + 1 :]
    votes = file.tensors.get("head.votes")

    def surprise(points, nudge=0):
        embeddings = torch.cat((table[before], points @ table + nudge, table[after]))
        mean = normalize(body(inputs_embeds=embeddings[None]).last_hidden_state[0]).mean(0)
        logits = file.tensors["head.weight"] @ mean + file.tensors["head.bias"]
        if votes is not None:
            logits = logits + torch.cat((votes[before], points @ votes, votes[after])).mean(0)
        return -logits.log_softmax(0)[file.labels.index(params.label)]

    return surprise, -math.log(params.least_probability)


def word_movers_distance(ours, theirs):
    costs = 1 - normalize(ours) @ normalize(theirs).T
    plan = (costs.detach().double() / -0.05).exp()
    for _ in range(30):
        plan = plan / plan.sum(1, keepdim=True) / len(ours)
        plan = plan / plan.sum(0) / len(theirs)
    return (plan * costs).sum()


class Problem:
    def __init__(self, task, params, draft):
        self.task, self.stock = task, task.start.stock
        stock, tokens = self.stock, draft.tokens
        self.tail = tokens[-1:] if tokens[-1] == stock.end else ()
        self.head = tokens[
            : min(stock.special.forced_bos_token_id is not None, len(tokens) - len(self.tail))
        ]
        self.draft = tokens[len(self.head) : len(tokens) - len(self.tail)] or tokens[-1:]
        self.table = _table(stock.model)
        self.classifiers = [(file, each) for _, each, file in task.trained("constraint")]
        self.terms = [_classifier(stock, *each) for each in self.classifiers]
        mean = self.table[: len(stock.tokenizer)].mean(0)
        original = self.plain(task.request.prompt) if params.original == "prompt" else self.draft
        theirs = self.table[list(original)] - mean

        def unlikeness(points, nudge=0):
            ours = points @ self.table + nudge - mean
            return 1 - cosine_similarity(ours.mean(0), theirs.mean(0), 0)

        def distance(points, nudge=0):
            return word_movers_distance(points @ self.table + nudge - mean, theirs)

        self.terms += [(unlikeness, 1 - params.least_similarity)] * bool(params.least_similarity)
        self.terms += [(distance, params.most_distance)] * bool(params.most_distance)

    def plain(self, text):
        return self.stock.tokenizer.encode(
            text, add_special_tokens=False, split_special_tokens=True
        )

    def points(self, tokens):
        return one_hot(torch.tensor(tokens, dtype=torch.long), len(self.table)).float()

    def surprise(self, points):
        start = self.task.start
        whole = torch.cat((self.points((start.last, *self.head)), points, self.points(self.tail)))
        inputs = {"inputs_embeds": (whole[:-1] @ self.table)[None]}
        if self.stock.has_encoder:
            inputs = {
                "decoder_inputs_embeds": inputs["inputs_embeds"],
                "encoder_outputs": start.source,
            }
        logits = self.stock.model(**inputs, cache=fork(start.past)).logits[0]
        return -(whole[1:] * logits.log_softmax(1)).sum(1).mean()

    def as_written(self, tokens, values):
        """The values, with each classifier's from the text that the caller would get."""
        written = self.stock.decode(self.task.continued, (*self.head, *tokens))
        if tuple(self.plain(written.strip())) == tokens:
            return values
        again = [-math.log(probability(file, c.label, written)) for file, c in self.classifiers]
        return again + values[len(again) :]

    def meets(self, values):
        return all(value <= bound for value, (_, bound) in zip(values, self.terms, strict=True))

    def seeds(self, start, spread):
        """The beam's text at each length, stretched where the unmet constraints pull most."""
        points, draft, request = self.points(self.draft), self.draft, self.task.request
        pulls = 0
        for (term, bound), value in zip(self.terms, start, strict=True):
            if value > bound:
                nudge = torch.zeros(len(draft), self.table.shape[1], requires_grad=True)
                pulls = pulls + torch.autograd.grad(term(points, nudge), nudge)[0].norm(dim=1)
        place = int(pulls.argmax())
        for more in range(-spread if self.tail else 0, spread + 1):
            length = len(draft) + more
            total = len(self.head) + length
            if length > 0 and request.min_tokens <= total <= request.max_tokens - len(self.tail):
                at = min(place, length)
                yield draft[:at] + draft[at : at + 1] * more + draft[at + max(-more, 0) :]


def mucoco(task, params):
    (draft,) = beam(task, Beam(beams=params.beams))
    draft.score = draft.log_prob / len(draft.tokens)
    problem = Problem(task, params, draft)
    start = [float(term(problem.points(problem.draft))) for term, _ in problem.terms]
    start = problem.as_written(problem.draft, start)
    if problem.meets(start):
        return [draft]

    bounds = torch.tensor([bound for _, bound in problem.terms])
    texts = list(problem.seeds(start, params.length_spread))
    weights, multipliers = [0] * len(texts), [0 * bounds] * len(texts)
    best, last_step, step, margin = None, params.steps, 0, math.inf
    while (step := step + 1) <= last_step:
        slack = max(1 - step / max(params.anneal_steps, 1), 0)
        thresholds = bounds + slack * (torch.tensor(start) - bounds).clamp_min(0)
        for at, tokens in enumerate(texts):
            points = problem.points(tokens).requires_grad_()
            surprise = problem.surprise(points)
            values = torch.stack([term(points).float() for term, _ in problem.terms])
            is_better = not best or surprise < best[0]
            if (
                is_better
                and problem.meets(values.tolist())
                and problem.meets(problem.as_written(tokens, values.tolist()))
            ):
                best, last_step = (surprise.item(), tokens), min(last_step, step + params.patience)

            excess = values.detach() - thresholds
            damped = multipliers[at] + params.damping * excess
            lagrangian = surprise + (damped.where(damped > 0, multipliers[at]) * values).sum()
            multipliers[at] = (multipliers[at] + params.multiplier_step * excess).clamp_min(0)
            weights[at] = params.memory * weights[at] - torch.autograd.grad(lagrangian, points)[0]
            weights[at][:, _textless(problem.stock)] = -math.inf
            weights[at][:, len(problem.stock.tokenizer) :] = -math.inf
            top, chosen = weights[at].topk(2)
            leads = top[:, 0] - weights[at][range(len(tokens)), tokens]
            place = int(leads.argmax())
            texts[at] = (*tokens[:place], int(chosen[place, 0]), *tokens[place + 1 :])
            gaps = torch.cat((top[:, 0] - top[:, 1], leads[leads > 0].sort().values[-2:].diff()))
            margin = min(margin, float(gaps.min()))

    if margin < TIE:
        draft.ties = set(range(task.request.max_tokens))
    if not best:
        draft.finish_reason = FINISH_REASON_FALLBACK
        return [draft]
    tokens = (*problem.head, *best[1], *problem.tail)
    return [
        task.expect(
            reduce(lambda text, token: text.extend(token, 0), tokens, task.start), draft.ties
        )
    ]
