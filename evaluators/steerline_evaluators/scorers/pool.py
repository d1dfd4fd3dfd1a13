"""Loads each scorer on first use, so that torch is imported only where a model runs."""

import gc
import logging
from typing import TYPE_CHECKING, Any, TypeVar

from steerline.errors import unable
from steerline.wording import first_line
from steerline_evaluators.config import Kind, ScorerModel, ScoringConfig
from steerline_evaluators.queries.shelved import Shelved
from steerline_evaluators.scorers.memory import Memory

if TYPE_CHECKING:
    from steerline_evaluators.scorers.classifier import Classifier
    from steerline_evaluators.scorers.entailment import Entailment
    from steerline_evaluators.scorers.language_model import LanguageModel
    from steerline_evaluators.scorers.network import Network
    from steerline_evaluators.scorers.sentence_encoder import SentenceEncoder
    from steerline_evaluators.scorers.token_encoder import TokenEncoder

logger = logging.getLogger(__name__)

_MOST_CONTROLLERS = 3

_Scorer = TypeVar("_Scorer", bound="Network")


class Scorers:
    """The scorers of one process, for one thread. All but controllers stay loaded."""

    def __init__(self, config: ScoringConfig) -> None:
        self.config = config
        self.shelved = Shelved(config)
        self._memory = Memory(config.scorer_cache_size)
        self._loaded: dict[tuple[type, ScorerModel], Any] = {}
        self._controllers: dict[str, Classifier] = {}
        """By digest, the least lately used first."""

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

    def controller(self, name: str, digest: str) -> "Classifier":
        """One whose file is on the shelf. Each holds a model, so only a few are kept."""
        if not (found := self._controllers.pop(digest, None)):
            if len(self._controllers) == _MOST_CONTROLLERS:
                del self._controllers[next(iter(self._controllers))]
                gc.collect()
            file = self.shelved.shelf.file(digest)
            spec = ScorerModel(kind=Kind.CLASSIFIER, path=str(file), controller=name)
            # In our own memory, what it has read would keep it alive.
            apart = Scorers(self.config.model_copy(update={"scorer_cache_size": 0}))
            found = apart.classifier(spec)
        self._controllers[digest] = found
        return found

    def entailment(self, model: ScorerModel) -> "Entailment":
        from steerline_evaluators.scorers.entailment import Entailment

        return self._load(Entailment, model)

    def _load(self, scorer_type: type[_Scorer], model: ScorerModel) -> _Scorer:
        if (scorer_type, model) not in self._loaded:
            try:
                self._loaded[scorer_type, model] = scorer_type(model, self.config, self._memory)
            except Exception as error:
                logger.debug("Loading %s failed", model.path, exc_info=True)
                reason = first_line(error)
                message = f"cannot load the scorer {model.controller or model.path!r}: {reason}"
                raise unable(message) from error
        scorer: _Scorer = self._loaded[scorer_type, model]
        return scorer
