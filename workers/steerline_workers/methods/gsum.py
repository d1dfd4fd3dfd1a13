"""GSum (Dou et al. 2021): each decoder layer attends to some guidance, and then to the source."""

from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline_workers.engine.prompts import require_readable
from steerline_workers.engine.tracks import Memory
from steerline_workers.guidance import extracts
from steerline_workers.methods.summarising import Summariser
from steerline_workers.methods.trained import Remembering


class Gsum(Summariser[methods_pb2.Gsum], Remembering[methods_pb2.Gsum]):
    params_type = methods_pb2.Gsum

    def prepare(self) -> None:
        request, model = self.request, self.request.view.model
        for text in self.params.guidance:
            require_readable("guidance", text, model)
        parts = [each.strip() for each in self.params.guidance] or self._found()
        vocabulary, most = model.vocabulary, model.family.context
        tokens = vocabulary.framed(vocabulary.plain(extracts.joined(parts)), closed=True)
        if len(tokens) > most and self.params.guidance:
            raise invalid(f"guidance must be at most {most} tokens, got {len(tokens)}")
        memory = Memory(self.controller.inserts, [tokens[:most]])
        request.view = request.view._replace(memory=memory)

    def _found(self) -> list[str]:
        training = self.card.training.gsum
        if training.guidance == "summaries":
            with self.controller.fitting():
                return self.controller.weights.archive.nearest(self.source.text, training.count)
        return extracts.predicted(training.guidance, self.source, self.chances(), training.count)
