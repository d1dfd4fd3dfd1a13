"""Models with random weights in the shapes of real ones, which run at the real ones' speed.

`python -m benchmarks.speed.shapes NAME FOLDER` saves one, with a tokenizer made on the spot.
"""

import json
import sys
from argparse import Namespace
from itertools import chain, islice, product
from string import ascii_lowercase
from typing import Any

GPT2_LARGE, LLAMA_8B = "gpt2-large-shape", "llama-8b-shape"
SHAPES: dict[str, dict[str, Any]] = {
    GPT2_LARGE: {
        "model_type": "gpt2", "vocab_size": 50257, "n_positions": 1024,
        "n_embd": 1280, "n_layer": 36, "n_head": 20,
    },
    LLAMA_8B: {
        "model_type": "llama", "vocab_size": 128256, "max_position_embeddings": 8192,
        "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
        "num_attention_heads": 32, "num_key_value_heads": 8,
    },
}  # fmt: skip
_END = "<|end|>"


def make_tokenizer(size: int) -> Any:
    """Learned from the shipped passages, then filled with made-up words."""
    from tokenizers import ByteLevelBPETokenizer, Tokenizer
    from transformers import PreTrainedTokenizerFast

    from benchmarks.prompts import read_passages
    from steerline_workers.methods.pplm import TOPICS

    learner = ByteLevelBPETokenizer()
    texts = [*read_passages(Namespace(data=None)), *(f" {w}" for w in chain(*TOPICS.values()))]
    learner.train_from_iterator(texts, min_frequency=1, special_tokens=[_END], show_progress=False)
    description = json.loads(learner.to_str())
    known = description["model"]["vocab"]
    words = ("Ġ" + "".join(letters) for letters in product(ascii_lowercase, repeat=4))
    for word in list(islice((word for word in words if word not in known), size - len(known))):
        known[word] = len(known)
    tokenizer = Tokenizer.from_str(json.dumps(description))
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=_END)


def save(name: str, folder: str) -> None:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.for_model(**SHAPES[name], bos_token_id=0, eos_token_id=0)
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder, max_shard_size="2GB")
    make_tokenizer(config.vocab_size).save_pretrained(folder)


if __name__ == "__main__":
    save(*sys.argv[1:])
