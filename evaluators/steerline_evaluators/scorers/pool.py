"""Loads each scorer on first use, so that torch is imported only where a model runs."""

import logging
from typing import TYPE_CHECKING, Any, TypeVar

from grpc import StatusCode

from steerline.errors import SteerlineError
from steerline_evaluators.config import ScorerModel, ScoringConfig
from steerline_evaluators.scorers.memory import Memory

if TYPE_CHECKING:
    from steerline_evaluators.scorers.classifier import Classifier
    from steerline_evaluators.scorers.entailment import Entailment
    from steerline_evaluators.scorers.language_model import LanguageModel
    from steerline_evaluators.scorers.network import Network
    from steerline_evaluators.scorers.sentence_encoder import SentenceEncoder
    from steerline_evaluators.scorers.token_encoder import TokenEncoder

logger = logging.getLogger(__name__)

_Scorer = TypeVar("_Scorer", bound="Network")


class Scorers:
    """The scorers of one process, for one thread. Each stays loaded while this object lives."""

    def __init__(self, config: ScoringConfig) -> None:
        self.config = config
        self._memory = Memory(config.scorer_cache_size)
        self._loaded: dict[tuple[type, ScorerModel], Any] = {}

    def language_model(self, model: ScorerModel) -> "LanguageModel":
        from steerline_evaluators.scorers.language_model import LanguageModel

        return self._load(LanguageModel, model)

    def token_encoder(self, model: ScorerModel) -> "TokenEncoder":
        from steerline_evaluators.scorers.token_encoder import TokenEncoder

        return self._load(TokenEncoder, model)

    def sentence_encoder(self, model: ScorerModel) -> "SentenceEncoder":
        from steerline_evaluators.scorers.sentence_encoder import SentenceEncoder

        return self._load(SentenceEncoder, model)

    def classifier(self, model: ScorerModel) -> "Classifier":
        from steerline_evaluators.scorers.classifier import Classifier
        from steerline_evaluators.scorers.controller import ControllerClassifier

        return self._load(ControllerClassifier if model.controller else Classifier, model)

    def entailment(self, model: ScorerModel) -> "Entailment":
        from steerline_evaluators.scorers.entailment import Entailment

        return self._load(Entailment, model)

    def _load(self, scorer_type: type[_Scorer], model: ScorerModel) -> _Scorer:
        if (scorer_type, model) not in self._loaded:
            try:
                self._loaded[scorer_type, model] = scorer_type(model, self.config, self._memory)
            except Exception as error:
                logger.debug("Loading %s failed", model.path, exc_info=True)
                reason = str(error).strip().partition("\n")[0] or type(error).__name__
                message = f"cannot load the scorer {model.controller or model.path!r}: {reason}"
                raise SteerlineError(StatusCode.FAILED_PRECONDITION, message) from error
        scorer: _Scorer = self._loaded[scorer_type, model]
        return scorer
