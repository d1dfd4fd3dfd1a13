"""Controls as plain logits processors: each maps a text and its scores to new scores."""

import math
import re

import torch
import transformers

from tests.oracles.stock import CHINESE

LETTER = rf"[^\W_{CHINESE}]"


def find(word, text):
    """The first place at which a word stands whole in a text, in any case."""
    before = f"(?<!{LETTER})" if re.match(LETTER, word[0]) else ""
    after = f"(?!{LETTER})" if re.match(LETTER, word[-1]) else ""
    return re.search(before + re.escape(word) + after, text, re.IGNORECASE)


def stock_processor(processor, include_prompt=False, decoder_start=False):
    def process(text, scores):
        before = text.prompt if include_prompt else [0] * decoder_start
        ids = torch.tensor([[*before, *text.tokens]], dtype=torch.long)
        return processor(ids, scores[None])[0]

    return process


def repetition_penalty(params):
    processor = transformers.RepetitionPenaltyLogitsProcessor(params.penalty)
    return stock_processor(processor, params.include_prompt)


def no_repeat_ngram(params):
    processor = transformers.NoRepeatNGramLogitsProcessor(params.size)
    return stock_processor(processor, params.include_prompt)


def ends(stock, request, *, begun=False):
    """The least length, and the first and last tokens that a model insists on."""
    processors = [transformers.MinNewTokensLengthLogitsProcessor(1, request.min_tokens, stock.end)]
    if (first := stock.special.forced_bos_token_id) is not None and not begun:
        processors.append(transformers.ForcedBOSTokenLogitsProcessor(first))
    if (last := stock.special.forced_eos_token_id) is not None:
        processors.append(transformers.ForcedEOSTokenLogitsProcessor(request.max_tokens + 1, last))
    return stock_processor(transformers.LogitsProcessorList(processors), decoder_start=True)


def _with_each_token(text, count):
    return [text.stock.decode(text.prompt[-1:], (*text.tokens, token)) for token in range(count)]


def ban(params):
    """Tries every token, and rules out those after which the text holds a banned word."""

    def process(text, scores):
        texts = _with_each_token(text, len(scores))
        banned = [any(find(word, each) for word in params.words) for each in texts]
        return scores.masked_fill(torch.tensor(banned), -math.inf)

    return process


def require(params, stock, request):
    """A growing bonus for missing words, which are forced once begun or once tokens run short."""
    deadline = request.max_tokens - (stock.special.forced_eos_token_id is not None)
    pace = min(16, deadline / len(params.words))

    def process(text, scores):
        step, written = len(text.tokens), stock.decode(text.prompt, text.tokens)
        matches = [find(word, written) for word in params.words]
        missing = [stock.spell(word) for word in params.words if not find(word, written)]
        at_stake = sum(
            len(stock.spell(word))
            for word, match in zip(params.words, matches, strict=True)
            if match and match.end() == len(written) and re.match(LETTER, written[-1])
        )
        added = [each[len(written) :] for each in _with_each_token(text, len(scores))]
        undoes = [bool(at_stake and re.match(f"{LETTER}|\ufffd", each)) for each in added]

        def progress(word):
            n = max(n for n in range(len(word)) if not n or text.tokens[-n:] == word[:n])
            rest = stock.decode(text.prompt, (*text.tokens, *word[n:]))[len(written) :]
            return 0 if at_stake > n and re.match(LETTER, rest) else n

        done = max(map(progress, missing), default=0)
        begun = [word for word in missing if progress(word) == done]
        wanted = torch.zeros_like(scores, dtype=torch.bool)
        wanted[[word[done] for word in begun]] = True
        if missing and (done or step + sum(map(len, missing)) >= deadline):
            return scores.masked_fill(~wanted, -math.inf)

        allowed = scores.masked_fill(torch.tensor(undoes), -math.inf)
        if missing:
            allowed[stock.end] = -math.inf
        bonus = params.boost * step / (pace * (len(matches) - len(missing) + 1))
        if not missing:
            return allowed
        unfinished = stock.unfinished(text.tokens)
        spare = deadline - step - sum(map(len, missing))
        lacks = [_lacking(unfinished + stock.bytes_of(token)) for token in range(len(scores))]
        allowed[torch.tensor(lacks) >= spare] = -math.inf
        return allowed if unfinished else torch.where(wanted, scores + bonus, allowed)

    return process


def _lacking(data):
    """The bytes that the last character lacks; infinite if an earlier one was left short."""
    starts = list(re.finditer(rb"([\xc0-\xff])([\x80-\xbf]*)", data))
    for start in starts:
        leading_ones = min(f"{start[1][0]:08b}0".index("0"), 4)
        if (lack := leading_ones - len(start[0])) > 0:
            return lack if start.end() == len(data) else math.inf
    return 0
