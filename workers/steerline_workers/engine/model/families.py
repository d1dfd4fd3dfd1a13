"""One small adapter for each family of models: how to run its stock layers on a flat batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from typing import Any

import torch
from torch import Tensor, nn

from steerline_workers.engine.model.attention import Batch, EncoderBatch
from steerline_workers.engine.model.lookup import Bias

# T5 has no table of positions to run out of. This bounds its encoder's memory.
_T5_CONTEXT = 1024


class Family(ABC):
    """Tokens and positions are [tokens]; hidden states are [tokens, size]."""

    body: nn.Module
    """All but the output layer."""
    decoder: Any
    embed: Callable[[Tensor], Tensor]
    """The decoder's token embeddings."""
    context: int
    heads: int
    decoder_bias: Bias | None = None

    def decode(self, tokens: Tensor, positions: Tensor, batch: Batch) -> Tensor:
        """The hidden states that the output layer reads."""
        return self.decode_embeddings(self.embed(tokens), positions, batch)

    @abstractmethod
    def decode_embeddings(self, embeddings: Tensor, positions: Tensor, batch: Batch) -> Tensor: ...

    @staticmethod
    def output_layer(model: Any) -> tuple[Tensor, Tensor | None]:
        layer = model.get_output_embeddings()
        return layer.weight, layer.bias


class DecoderOnly(Family):
    def __init__(self, model: Any) -> None:
        self.body = self.decoder = model.base_model
        self.embed, self._dtype = model.get_input_embeddings(), model.dtype
        self.context = model.config.max_position_embeddings
        self.heads = model.config.num_attention_heads

    def decode_embeddings(self, embeddings: Tensor, positions: Tensor, batch: Batch) -> Tensor:
        embeddings = embeddings[None].to(self._dtype)
        states: Tensor = self.decoder(
            inputs_embeds=embeddings, position_ids=positions[None], use_cache=False, batch=batch
        ).last_hidden_state
        return states[0]


class EncoderDecoder(Family):
    """Runs the layers itself, as the stock stacks assume one position for a whole batch."""

    encoder_bias: Bias | None = None

    def __init__(self, model: Any) -> None:
        self._encoder, self.decoder = model.get_encoder(), model.get_decoder()
        self.embed = self.decoder.embed_tokens
        self.source_projections = nn.ModuleList()
        """For each decoder layer, the layers that make a source's keys and values."""
        self.body = nn.Sequential(self._encoder, self.decoder, self.source_projections)

    @abstractmethod
    def encode(
        self, tokens: Tensor, positions: Tensor, batch: EncoderBatch
    ) -> Generator[None, None, Tensor]:
        """The encoder's output, pausing after each layer."""

    def _take_projections(self, attention: Any, *names: str) -> None:
        """A source's keys are made once, so the layer is left to pass a stand-in through."""
        self.source_projections.append(nn.ModuleList(getattr(attention, name) for name in names))
        self._stand_in = getattr(attention, names[0]).weight.T[None, :1].clone()
        attention.is_cross_attention = True
        for name in names:
            setattr(attention, name, nn.Identity())


class Bart(EncoderDecoder):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.context = model.config.max_position_embeddings
        self.heads = model.config.decoder_attention_heads
        for layer in self.decoder.layers:
            self._take_projections(layer.encoder_attn, "k_proj", "v_proj")

    def encode(
        self, tokens: Tensor, positions: Tensor, batch: EncoderBatch
    ) -> Generator[None, None, Tensor]:
        states = self._placed(self._encoder, self._encoder.embed_tokens(tokens), positions)
        for layer in self._encoder.layers:
            states = layer(states, None, batch=batch)
            yield
        return states[0]

    def decode_embeddings(self, embeddings: Tensor, positions: Tensor, batch: Batch) -> Tensor:
        states = self._placed(self.decoder, embeddings, positions)
        for layer in self.decoder.layers:
            states = layer(states, encoder_hidden_states=self._stand_in, batch=batch)
        return states[0]

    @staticmethod
    def output_layer(model: Any) -> tuple[Tensor, Tensor | None]:
        return model.lm_head.weight, model.final_logits_bias[0]

    @staticmethod
    def _placed(stack: Any, embeddings: Tensor, positions: Tensor) -> Tensor:
        places = stack.embed_positions(positions, position_ids=positions)
        states: Tensor = stack.layernorm_embedding(embeddings + places)
        return states


class T5(EncoderDecoder):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.context = max(getattr(model.config, "n_positions", 0), _T5_CONTEXT)
        self.heads = model.config.num_heads
        is_scaled = getattr(model.config, "scale_decoder_outputs", False)
        self._output_scale: float = model.config.d_model**-0.5 if is_scaled else 1.0
        self.encoder_bias = self._bias(self._encoder)
        self.decoder_bias = self._bias(self.decoder)
        for block in self.decoder.block:
            self._take_projections(block.layer[1].EncDecAttention, "k", "v")

    def encode(
        self, tokens: Tensor, positions: Tensor, batch: EncoderBatch
    ) -> Generator[None, None, Tensor]:
        states = self._encoder.embed_tokens(tokens[None])
        for block in self._encoder.block:
            states = block(states, position_bias=self._stand_in, batch=batch)[0]
            yield
        output: Tensor = self._encoder.final_layer_norm(states)
        return output[0]

    def decode_embeddings(self, embeddings: Tensor, positions: Tensor, batch: Batch) -> Tensor:
        states = embeddings[None]
        for block in self.decoder.block:
            # Given any bias, a block does not build its own; the batch holds the real one.
            states = block(
                states,
                position_bias=self._stand_in,
                encoder_hidden_states=self._stand_in,
                encoder_decoder_position_bias=self._stand_in,
                batch=batch,
            )[0]
        output: Tensor = self.decoder.final_layer_norm(states)
        return output[0] * self._output_scale

    def _bias(self, stack: Any) -> Bias:
        attention = stack.block[0].layer[0].SelfAttention
        table, reach = attention.relative_attention_bias, self.context
        buckets = attention._relative_position_bucket(
            -torch.arange(-reach, reach + 1, device=table.weight.device),
            bidirectional=not attention.is_decoder,
            num_buckets=attention.relative_attention_num_buckets,
            max_distance=attention.relative_attention_max_distance,
        )
        by_distance: Tensor = table(buckets)
        # A softmax ignores a constant, and this way a token's bias towards itself is zero.
        by_distance = by_distance - by_distance[reach]
        return lambda distances: by_distance[distances + reach].transpose(1, 2)


ENCODER_DECODERS: dict[str, type[EncoderDecoder]] = {"bart": Bart, "t5": T5, "mt5": T5}
