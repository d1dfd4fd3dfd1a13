"""Tiny random models of each family, with real tokenizers of each kind, built on the spot."""

from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from tokenizers.processors import TemplateProcessing

CONTEXT = 256
ENDING_SHARE = 0.04
ENGLISH = """
The cat sat on the mat and the dog ran to the park. A catalog lists every category of cats.
The rocket left the planet for a distant star, and the moon rose over the quiet harbour.
She said that the judge would read the law in court. We walked home in the rain, then ate soup.
Translate English to German: summarize the question in context. TL;DR: Cat, CAT, Dog! New York
"""
CHINESE = "今天天气很好，我们去公园散步。火箭飞向太空和月球，小猫在看星星。你想喝茶吗？"
CORPUS = [*ENGLISH.strip().splitlines(), CHINESE, "🙂 🚀 café"] * 3
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
PRINTABLE = [chr(code) for code in range(33, 127)]


def byte_tokenizer(specials, template=None, **names):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=420, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return wrapped(tokenizer, specials, template, **names)


def metaspace_tokenizer():
    specials = ["<pad>", "</s>", "<unk>"]
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    trainer = trainers.BpeTrainer(
        vocab_size=300, special_tokens=specials, initial_alphabet=PRINTABLE, show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return wrapped(tokenizer, specials, "$A </s>", pad_token="<pad>", eos_token="</s>")


def bert_tokenizer():
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    words = sorted({*CHINESE, *letters, *".,!?", "the", "cat", "dog", "moon"})
    names = [*specials, *words, *(f"##{letter}" for letter in letters)]
    tokenizer = Tokenizer(models.WordPiece({n: i for i, n in enumerate(names)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.add_special_tokens(specials)
    return wrapped(tokenizer, specials, "[CLS] $A [SEP]", sep_token="[SEP]", pad_token="[PAD]")


def wrapped(tokenizer, specials, template, **names):
    if template:
        marks = [(name, tokenizer.token_to_id(name)) for name in specials]
        tokenizer.post_processor = TemplateProcessing(single=template, special_tokens=marks)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **names)


def scale(model, **factors):
    """Multiplies the weights of the layers with these names."""
    for name, layer in model.named_modules():
        if factor := factors.get(name.rpartition(".")[2]):
            layer.weight.data *= factor


def gpt2(tokenizer, end):
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), n_positions=CONTEXT, n_embd=32, n_layer=2, n_head=4,
        bos_token_id=end, eos_token_id=end, initializer_range=0.25,
    )  # fmt: skip
    return transformers.GPT2LMHeadModel(config), tokenizer


def llama():
    specials = ["<|im_start|>", "<|im_end|>"]
    tokenizer = byte_tokenizer(specials, eos_token="<|im_end|>", chat_template=CHAT_TEMPLATE)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), max_position_embeddings=CONTEXT, hidden_size=48,
        intermediate_size=64, num_hidden_layers=2, num_attention_heads=6, num_key_value_heads=2,
        bos_token_id=0, eos_token_id=1, initializer_range=0.25,
    )  # fmt: skip
    return transformers.LlamaForCausalLM(config), tokenizer


def bart():
    specials = ["<s>", "<pad>", "</s>"]
    tokenizer = byte_tokenizer(specials, "<s> $A </s>", eos_token="</s>", pad_token="<pad>")
    config = transformers.BartConfig(
        vocab_size=len(tokenizer), max_position_embeddings=CONTEXT, d_model=32, encoder_layers=2,
        decoder_layers=2, encoder_attention_heads=2, decoder_attention_heads=4,
        encoder_ffn_dim=64, decoder_ffn_dim=64, init_std=0.3,
    )  # fmt: skip
    model = transformers.BartForConditionalGeneration(config)
    # Left alone, attention averages every state into one, and the model repeats one token.
    scale(model, q_proj=1.5, out_proj=0.25, layernorm_embedding=1.5)
    model.final_logits_bias.normal_(0, 0.3)
    model.generation_config.update(forced_bos_token_id=0, forced_eos_token_id=2)
    return model, tokenizer


def t5():
    tokenizer = metaspace_tokenizer()
    config = transformers.T5Config(
        vocab_size=len(tokenizer), d_model=32, d_kv=12, d_ff=64, num_layers=2, num_heads=4,
        relative_attention_num_buckets=8, relative_attention_max_distance=16,
        decoder_start_token_id=0,
    )  # fmt: skip
    model = transformers.T5ForConditionalGeneration(config)
    scale(model, q=2, wo=2, final_layer_norm=2)
    for stack in (model.encoder, model.decoder):
        stack.block[0].layer[0].SelfAttention.relative_attention_bias.weight.data.normal_()
    return model, tokenizer


FAMILIES = {
    "gpt2": lambda: gpt2(byte_tokenizer(["<|endoftext|>"], eos_token="<|endoftext|>"), 0),
    "llama": llama,
    "bart": bart,
    "t5": t5,
    "zh": lambda: gpt2(bert_tokenizer(), 3),
}


@torch.no_grad()
def enliven(model):
    """Makes a fresh model's text varied, and a mistake in running it visible."""
    # Fresh norms and biases are ones and zeros, which would hide one that is left out.
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter += 0.1 * torch.randn_like(parameter)
    # With tied embeddings a token predicts itself, unless the signs change on the way.
    norms = [layer for layer in model.get_decoder().modules() if "Norm" in type(layer).__name__]
    last = norms[-2 if model.config.model_type == "bart" else -1]
    last.weight *= torch.randn_like(last.weight).sign()


@torch.no_grad()
def teach_to_end(model):
    """Moves the end token towards the mean hidden state until it is sometimes the likeliest."""
    head, end = model.get_output_embeddings(), model.config.eos_token_id
    tokens = torch.randint(model.config.vocab_size, (16, 16))
    targets = {"decoder_input_ids": tokens.flip(0)} if model.config.is_encoder_decoder else {}
    states = []
    with head.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0])):
        logits = model.eval()(tokens, **targets).logits.flatten(0, 1)
    states = states[0].flatten(0, 1)
    mean = states.mean(0)
    distances = (logits.amax(1) - logits[:, end]) / (states @ mean).clamp_min(1e-6)
    head.weight[end] += distances.quantile(ENDING_SHARE) * mean


def save(make, folder: Path) -> str:
    """Saves the model and the tokenizer that `make` returns, the same on every run."""
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    model, tokenizer = make()
    enliven(model)
    teach_to_end(model)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def build(root: Path) -> dict[str, str]:
    """Saves one model of each family under `root`, and returns their folders."""
    return {name: save(make, root / name) for name, make in FAMILIES.items()}


SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": CONTEXT,
    "intermediate_size": 64,
    "initializer_range": 0.25,
}
GROUPED = SMALL | {"num_key_value_heads": 2}


def maker(kind, settings, spare_ids=0, loader=None):
    def make():
        tokenizer = byte_tokenizer(["<pad>", "</s>"], eos_token="</s>")
        ids = {"bos_token_id": 1, "eos_token_id": 1, "pad_token_id": 0}
        size = len(tokenizer) + spare_ids
        config = transformers.AutoConfig.for_model(kind, vocab_size=size, **ids, **settings)
        auto = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
        return getattr(transformers, loader or auto).from_config(config), tokenizer

    return make
