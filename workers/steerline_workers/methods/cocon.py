"""CoCon (Chan et al. 2021): a block between two of the model's also attends to some content."""

from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline_workers.engine.prompts import require_readable
from steerline_workers.engine.tracks import Memory, View
from steerline_workers.methods.trained import Remembering

MOST_CONTENT_TOKENS = 128


class Cocon(Remembering[methods_pb2.Cocon]):
    params_type = methods_pb2.Cocon

    def condition(self, view: View) -> View:
        model, content, strengths = view.model, self.params.content, self.params.strength or [0]
        self.controller.require_base(model)
        if len(strengths) not in (1, len(content)):
            raise invalid(
                f"strength must be one number, or one for each of the {len(content)} phrases; "
                f"got {len(strengths)}"
            )
        for text in content:
            require_readable("content", text, model)
        phrases = [model.vocabulary.spell(text.strip()) for text in content]
        most = min(MOST_CONTENT_TOKENS, model.family.context - 1)
        if (length := sum(map(len, phrases))) > most:
            raise invalid(f"content must be at most {most} tokens in all, got {length}")
        # Each is read after an end mark, as in training.
        model.require_embedded([self.card.content_start])
        texts = [[self.card.content_start, *phrase] for phrase in phrases]
        biases = list(strengths) * (len(content) // len(strengths))
        return view._replace(memory=Memory(self.controller.inserts, texts, biases))
