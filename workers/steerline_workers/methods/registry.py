"""The built-in methods."""

from typing import Any

from steerline_workers.methods.ban import Ban
from steerline_workers.methods.base import Method
from steerline_workers.methods.beam import Beam
from steerline_workers.methods.cocon import Cocon
from steerline_workers.methods.constraint import Constraint
from steerline_workers.methods.contrastive import Contrastive
from steerline_workers.methods.ctrl import Ctrl
from steerline_workers.methods.ctrlsum import Ctrlsum
from steerline_workers.methods.dexperts import Dexperts
from steerline_workers.methods.diverse_beam import DiverseBeam
from steerline_workers.methods.gedi import Gedi
from steerline_workers.methods.greedy import Greedy
from steerline_workers.methods.gsum import Gsum
from steerline_workers.methods.l2w import L2w, Scorer
from steerline_workers.methods.mmi import Mmi, MmiRerank
from steerline_workers.methods.mucoco import Mucoco
from steerline_workers.methods.no_repeat_ngram import NoRepeatNgram
from steerline_workers.methods.only import Only
from steerline_workers.methods.pplm import Pplm
from steerline_workers.methods.prefix import Prefix
from steerline_workers.methods.repetition_penalty import RepetitionPenalty
from steerline_workers.methods.require import Require
from steerline_workers.methods.rerank import Rerank
from steerline_workers.methods.sample import Sample
from steerline_workers.methods.stop import Stop
from steerline_workers.methods.template import Template
from steerline_workers.methods.tuned import Tuned

# Within a stage, controls act in this order, and plug-ins after them.
BUILT_IN: tuple[type[Method[Any]], ...] = (
    Greedy,
    Sample,
    Beam,
    DiverseBeam,
    Contrastive,
    L2w,
    Mucoco,
    Template,
    Tuned,
    Ctrl,
    Prefix,
    Ctrlsum,
    Gsum,
    Cocon,
    Pplm,
    RepetitionPenalty,
    Dexperts,
    Gedi,
    Mmi,
    NoRepeatNgram,
    Only,
    Ban,
    Require,
    Stop,
    Scorer,
    Constraint,
    Rerank,
    MmiRerank,
)
