"""The anti-language-model rule, and reranking by a backward model."""

import torch

from tests.oracles.trained import Guide, Setting


def framed(stock, tokens, *, closed):
    around = stock.tokenizer("a", return_special_tokens_mask=True)
    marks, ids = around["special_tokens_mask"], around["input_ids"]
    closing = ids[marks.index(0) + marks.count(0) :] if closed else []
    return [*ids[: marks.index(0)], *tokens, *closing]


def anti_lm(params, setting):
    stock = setting.stock
    empty = framed(stock, [], closed=stock.has_encoder)
    guide = Guide(setting, empty if empty or setting.closing else [stock.end])
    first_tokens = params.first_tokens + (stock.special.forced_bos_token_id is not None)

    def process(text, scores):
        if len(text.tokens) < first_tokens:
            scores = scores - params.weight * guide.at(text.tokens).logits.log_softmax(0)
        return scores + params.length_bonus * (torch.arange(len(scores)) != stock.end)

    return process


def backward_log_prob(stock, file, prompt, text):
    stock, training = Setting(stock).under(file).stock, file.card["training"]
    lines = [line for line in prompt.strip().splitlines() if line.strip()]
    source, text = (
        stock.tokenizer.encode(each, add_special_tokens=False, split_special_tokens=True)
        for each in ("\n".join(lines[-training["backward"].get("lines", 1) :]), text.strip())
    )
    most = training["max_tokens"]
    is_whole, source = len(source) <= most, source[:most]
    if stock.has_encoder:
        labels = torch.tensor([framed(stock, source, closed=is_whole)])
        inputs = torch.tensor([framed(stock, text[:most], closed=True)])
        return -float(stock.model(inputs, labels=labels).loss) * labels.numel()
    end = file.card["source_end"]
    guessed = source + [end] * is_whole
    tokens = torch.tensor([[*framed(stock, text[-most:], closed=False), end, *guessed]])
    log_probs = stock.model(tokens[:, :-1]).logits[0, -len(guessed) :].log_softmax(1)
    return float(log_probs.gather(1, torch.tensor(guessed)[:, None]).sum())


def reranked(stock, file, params, prompt, candidates):
    for each in candidates:
        backward = backward_log_prob(stock, file, prompt, each.text)
        each.score = (1 - params.weight) * each.log_prob + params.weight * backward
        each.score += params.length_bonus * len(each.tokens)
    return sorted(candidates, key=lambda each: -each.score)
