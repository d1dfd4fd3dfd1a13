"""CTRLsum (He et al. 2020): the model reads `keyword keyword | keyword => source`."""

from collections.abc import Sequence

from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline_workers.engine.prompts import require_readable
from steerline_workers.guidance import keywords
from steerline_workers.methods.summarising import Summariser


class Ctrlsum(Summariser[methods_pb2.Ctrlsum]):
    params_type = methods_pb2.Ctrlsum

    @classmethod
    def required_words(cls, params: methods_pb2.Ctrlsum) -> Sequence[str]:
        """As a keyword alone, a small model leaves a third of entities out."""
        return [params.entity] if params.entity.strip() else []

    def rewrite(self, prompt: str) -> str:
        return keywords.escaped(prompt)

    def prepare(self) -> None:
        params, request = self.params, self.request
        given = [field.name for field, _ in params.ListFields() if field.name != "controller"]
        if len(given) > 1:
            raise invalid(f"{given[0]} and {given[1]} both fill the keywords' place; give one")
        texts = [*params.keywords, *filter(None, (params.entity, params.question))]
        for text in texts:
            require_readable(given[0], text, request.view.model)
        lead = f"Q: {params.question.strip()} A:" if params.question else ""
        if lead:
            groups = [[lead]]
        elif texts:
            groups = keywords.arranged([each.strip() for each in texts], self.source)
        else:
            count = self.card.keyword_counts[params.length - 1] if params.length else None
            groups = keywords.grouped(keywords.likeliest_keywords(self.chances(), count))
        code = request.view.code + keywords.code_of(groups)
        request.view = request.view._replace(code=code, lead=lead)
