"""Tiny random scorers of each kind, built on the spot."""

from pathlib import Path

import torch
import transformers
from tokenizers.processors import RobertaProcessing, TemplateProcessing

from steerline_evaluators.config import Kind, ScorerModel
from tests.tiny_models import bert_tokenizer, byte_tokenizer, llama

CONTEXT = 32
SIZES = {
    "hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "intermediate_size": 64,
    "initializer_range": 0.3,
}  # fmt: skip
NLI_LABELS = {0: "contradiction", 1: "neutral", 2: "ENTAILMENT"}


def gpt2():
    tokenizer = byte_tokenizer(["<|endoftext|>"], bos_token="<|endoftext|>")
    # More words than one block of the output layer holds.
    config = transformers.GPT2Config(vocab_size=2500, n_positions=CONTEXT, bos_token_id=0, **SIZES)
    return transformers.GPT2LMHeadModel(config), tokenizer


def roberta_tokenizer():
    tokenizer = byte_tokenizer(["<s>", "<pad>", "</s>"], pad_token="<pad>")
    processor = RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    tokenizer.backend_tokenizer.post_processor = processor
    return tokenizer


def roberta():
    config = transformers.RobertaConfig(
        vocab_size=420, max_position_embeddings=CONTEXT + 2, **SIZES
    )
    return transformers.RobertaModel(config, add_pooling_layer=False), roberta_tokenizer()


def bart():
    config = transformers.BartConfig(
        vocab_size=420, max_position_embeddings=CONTEXT, d_model=32, encoder_layers=1,
        decoder_layers=1, encoder_ffn_dim=64, decoder_ffn_dim=64, init_std=0.3, id2label=NLI_LABELS,
    )  # fmt: skip
    return transformers.BartForSequenceClassification(config), roberta_tokenizer()


def bert(model_type=transformers.BertForSequenceClassification, **settings):
    tokenizer = bert_tokenizer()
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", 2), ("[SEP]", 3)]
    )
    config = transformers.BertConfig(
        vocab_size=len(tokenizer), max_position_embeddings=CONTEXT, **SIZES, **settings
    )
    return model_type(config), tokenizer


SCORERS = {
    "lm": (gpt2, Kind.LANGUAGE_MODEL, {}),
    "llama": (llama, Kind.LANGUAGE_MODEL, {"context": CONTEXT}),
    "tokens": (roberta, Kind.TOKEN_ENCODER, {"layer": 2, "baseline": 0.5}),
    "sentences": (
        lambda: bert(transformers.BertModel),
        Kind.SENTENCE_ENCODER,
        {"scripts": ["Any"]},
    ),
    "moods": (lambda: bert(id2label={0: "Sad", 1: "Calm", 2: "Glad"}), Kind.CLASSIFIER, {}),
    "harms": (
        lambda: bert(id2label={0: "rude", 1: "toxic"}, problem_type="multi_label_classification"),
        Kind.CLASSIFIER,
        {},
    ),
    "bert-nli": (lambda: bert(id2label=NLI_LABELS), Kind.NLI, {}),
    "bart-nli": (bart, Kind.NLI, {}),
}


def build(root: Path) -> dict[str, ScorerModel]:
    transformers.logging.disable_progress_bar()
    found = {}
    for name, (make, kind, settings) in SCORERS.items():
        torch.manual_seed(0)
        model, tokenizer = make()
        # Fresh biases are zeros, which would hide one that is left out.
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter) * (parameter.dim() == 1)
        model.save_pretrained(root / name)
        tokenizer.save_pretrained(root / name)
        found[name] = ScorerModel(kind=kind, path=str(root / name), **settings)
    return found


def stock(scorer: ScorerModel, loader):
    """The same model and tokenizer, as transformers runs them."""
    model = loader.from_pretrained(scorer.path).eval().requires_grad_(False)
    return model, transformers.AutoTokenizer.from_pretrained(scorer.path)
