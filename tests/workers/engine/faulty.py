"""Plug-ins that raise in the hook that a request names."""

from steerline_workers.plugins import Control, Search, Stage, message, top_k

_BODY = 'option (traits) = {name: "%s" kind: METHOD_KIND_%s}; string hook = 1;'
FaultyControl = message("FaultyControl", _BODY % ("faulty_control", "CONTROL"))
FaultySearch = message("FaultySearch", _BODY % ("faulty_search", "SEARCH"))


def trip(method, hook, result=None):
    if method.params.hook == hook:
        raise RuntimeError("a private detail")
    return result


class BrokenControl(Control):
    params_type = FaultyControl
    stage = Stage.ADD

    def prepare(self):
        trip(self, "prepare")

    def rewrite(self, prompt):
        return trip(self, "rewrite", prompt)

    def adjust(self, rows, scores):
        if len(rows[0].tokens) == 2:
            trip(self, "adjust")

    def stops(self, text, checked):
        return trip(self, "stops", ())

    def unsettled(self, text):
        return trip(self, "unsettled", 0)


class BrokenSearch(Search):
    params_type = FaultySearch

    @classmethod
    def propose(cls, group, scores):
        for method in group.methods:
            trip(method, "propose")
        values, tokens = top_k(scores, 2)
        is_misshapen = any(method.params.hook == "shape" for method in group.methods)
        return values, tokens[:, :1] if is_misshapen else tokens

    def advance(self, rows, candidates):
        return trip(self, "advance", super().advance(rows, candidates))

    def results(self, finished):
        return trip(self, "results", super().results(finished))
