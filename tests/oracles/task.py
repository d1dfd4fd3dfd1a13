"""One request as a search sees it: a first text, scores for the next token, and where texts end."""

from dataclasses import dataclass

from steerline.v1.generation_pb2 import FINISH_REASON_END, FINISH_REASON_LENGTH, FINISH_REASON_STOP
from steerline.v1.methods_pb2 import Require, Sample
from steerline_workers.methods.pplm import TOPICS
from tests.oracles import controls, guided, mmi, pplm, trained

TIE = 1e-4
"""A choice that is won by less than this may go the other way in a batch."""
EDGE = 1e-5
"""A token this near the edge of a cut or a filter may fall on either side, which moves scores."""


@dataclass
class Expected:
    tokens: tuple
    text: str
    finish_reason: int
    log_prob: float
    score: float | None
    ties: set
    """The steps at which a near-tie may change the token."""


class Task:
    def __init__(self, stock, request, *, notes_edges=True):
        self.stock, self.request = stock, request
        self._margins = [1]
        names = [method.WhichOneof("method") for method in request.methods]
        self.methods = methods = dict(zip(names, map(getattr, request.methods, names), strict=True))
        if "ctrlsum" in methods and (entity := methods["ctrlsum"].entity):
            given = methods.get("require", Require())
            methods["require"] = Require(words=[entity, *given.words], boost=given.boost)
        prompt, setting = stock.encode(request.prompt), trained.Setting(stock)
        for _, params, file in self.trained("tuned", "ctrl", "prefix"):
            setting = setting.under(file, getattr(params, "label", ""))
        self.start = setting.start(prompt)
        for name, params, file in self.trained("ctrlsum", "gsum", "cocon"):
            self.start = getattr(guided, name)(params, file, setting, request.prompt)
        self.continued = [] if setting.closing else prompt
        guides = [
            getattr(trained, name)(
                params, file, stock, prompt, notes_edges and self._margins.append
            )
            for name, params, file in self.trained("dexperts", "gedi")
        ]
        cuts, additions, filters = ([each[at] for each in guides if each[at]] for at in range(3))
        additions += [mmi.anti_lm(methods["mmi"], setting)] if "mmi" in methods else []
        if "mmi" in methods and "sample" in methods:
            cuts.append(trained.nucleus(Sample(top_p=0.9), notes_edges and self._margins.append))
        penalty, ngrams, ban = (
            [getattr(controls, name)(methods[name])] if name in methods else []
            for name in ("repetition_penalty", "no_repeat_ngram", "ban")
        )
        self._processors = [*cuts, *penalty, *additions, *filters, *ngrams, *ban]
        self._yielding = [*cuts, *filters, *ngrams]
        is_led = "ctrlsum" in methods and methods["ctrlsum"].question
        if "require" in methods:
            self._processors.append(controls.require(methods["require"], stock, request))
        self._processors.append(controls.ends(stock, request, begun=is_led))
        if params := methods.get("pplm"):
            bags = [*map(TOPICS.get, params.topic), params.words, *(b.words for b in params.bags)]
            self._bags = [set(map(stock.spell, words)) for words in bags if words]
            self._head = params.controller and trained.file_at(stock.controllers[params.controller])

    def scores(self, text, *, log_probs=False):
        """The next token's scores after every control, and a function that appends a token."""
        scores, norms = text.logits, text.norms
        if "pplm" in self.methods:
            scores, norms = pplm.steer(text, self.methods["pplm"], self._bags, self._head)
        if log_probs:
            scores = scores.log_softmax(0)
        for skipped in ((), self._yielding):
            adjusted = scores
            for process in self._processors:
                adjusted = adjusted if process in skipped else process(text, adjusted)
            if adjusted.isfinite().any():
                break
        return adjusted, lambda token: text.extend(token, norms)

    def trained(self, *names):
        for name in names:
            given = [getattr(each, name) for each in self.request.methods if each.HasField(name)]
            for params in sorted(given, key=lambda params: params.SerializeToString()):
                yield name, params, trained.file_at(self.stock.controllers[params.controller])

    def finish_reason(self, text):
        if self._stop(text) is not None:
            return FINISH_REASON_STOP
        is_full = len(text.tokens) == self.request.max_tokens
        was_forced = is_full and self.stock.special.forced_eos_token_id is not None
        if text.tokens[-1:] == (self.stock.end,) and not was_forced:
            return FINISH_REASON_END
        return FINISH_REASON_LENGTH if is_full else None

    def written(self, text):
        return self.stock.shown(self.continued, text.tokens)[: self._stop(text)]

    def expect(self, text, ties, score=None):
        score = text.log_prob / len(text.tokens) if score is None else score
        reason = self.finish_reason(text)
        if min(self._margins) < EDGE:
            ties, score = set(range(self.request.max_tokens)), None
        return Expected(text.tokens, self.written(text), reason, text.log_prob, score, ties)

    def _stop(self, text):
        """The first stop string with every required word before it, and no banned one."""
        if "stop" not in self.methods:
            return None
        written = self.stock.decode(self.continued, text.tokens)
        words = self.methods["require"].words if "require" in self.methods else ()
        banned = self.methods["ban"].words if "ban" in self.methods else ()
        for place in range(len(written)):
            stops = written.startswith(tuple(self.methods["stop"].strings), place)
            stops = stops and not any(controls.find(word, written[:place]) for word in banned)
            if stops and all(controls.find(word, written[:place]) for word in words):
                return place
        return None
