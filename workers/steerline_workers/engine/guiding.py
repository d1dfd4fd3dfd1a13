"""The guides' share of a step: their feeds, and what is kept of their hidden states."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from steerline_workers.engine.model.feeds import Feed, Guesses
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.tracks import Guide
from steerline_workers.engine.transfers import upload


class GuideFeeds:
    """Those of the request's own model ride in its pass. Any other model makes a pass for them."""

    def __init__(self) -> None:
        self._feeds: defaultdict[Model, list[Feed]] = defaultdict(list)
        self._owners: defaultdict[Model, dict[Guide, Sequence[int]]] = defaultdict(dict)
        self._prompts: defaultdict[Model, dict[Guide, int]] = defaultdict(dict)

    def add_rows(self, guide: Guide, feeds: Sequence[Feed]) -> None:
        own = self._feeds[guide.model]
        self._owners[guide.model][guide] = range(len(own), len(own) + len(feeds))
        own += feeds

    def add_prompt(self, guide: Guide, feed: Feed, rows: int) -> None:
        own = self._feeds[guide.model]
        self._owners[guide.model][guide] = [len(own)] * rows
        if guide.scored:
            self._prompts[guide.model][guide] = len(own)
        own.append(feed)

    def read_with(
        self, model: Model, feeds: Sequence[Feed], guesses: Guesses | None
    ) -> tuple[Tensor, list[int]]:
        """What `model.read` gives for these feeds, once every guide has its states."""
        for other in self._feeds.keys() - {model}:
            self._keep(other, *other.read(self._feeds[other]))
        riders = self._feeds.get(model, [])
        if not (feeds or riders or guesses):
            return torch.empty(0), []
        states, ends = model.read([*feeds, *riders], guesses)
        if riders:
            self._keep(model, states, ends[len(feeds) :])
        return states, ends

    def _keep(self, model: Model, states: Tensor, ends: Sequence[int]) -> None:
        """`ends` says where the last token of each of the model's feeds lies."""
        owners = self._owners[model]
        places = upload([ends[index] for own in owners.values() for index in own], model.device)
        parts = states.index_select(0, places).split_with_sizes(list(map(len, owners.values())))
        for guide, part in zip(owners, parts, strict=True):
            guide.states = part
        if self._prompts[model]:
            self._score_prompts(model, states, ends)

    def _score_prompts(self, model: Model, states: Tensor, ends: Sequence[int]) -> None:
        prompts, places = self._prompts[model], []
        targets: list[int] = []
        for guide, index in prompts.items():
            offsets, tokens = guide.to_score(self._feeds[model][index])
            places.append(np.array(offsets, int) + ends[index])
            targets += tokens
        if not targets:
            return
        wanted = states.index_select(0, upload(np.concatenate(places), model.device))
        log_probs = model.output_layer(wanted).log_softmax(1)
        picked = log_probs.gather(1, upload(targets, model.device)[:, None])
        for guide, part in zip(prompts, picked.split(list(map(len, places))), strict=True):
            guide.prompt_log_prob = guide.prompt_log_prob + part.sum()
