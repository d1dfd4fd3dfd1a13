"""A made-up shop, and tiny models that learn its few words."""

import io
import itertools
from pathlib import Path

import torch
import transformers
from PIL import Image, ImageDraw
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from tokenizers.processors import TemplateProcessing

from steerline.v1.queries_pb2 import CatalogueItem, QueryClicks
from steerline.v1.training_pb2 import EntitySpan, TrainingExample
from tests import tiny_controllers

BRANDS = ["Acme", "Zenith", "Nova"]
COLOURS = ["Red", "Blue", "Green"]
MATERIALS = ["Steel", "Oak"]
PRODUCTS = {"Mug": "Kitchen", "Bowl": "Kitchen", "Chair": "Furniture", "Table": "Furniture"}
CHINESE = {"brand": ["小米", "华为"], "colour": ["红色", "蓝色"], "product": ["水杯", "椅子"]}


def tagged(parts, gap=" "):
    example = TrainingExample()
    for kind, text in parts:
        start = len(example.text) + len(gap) * bool(example.text)
        example.entities.append(EntitySpan(type=kind, start=start, end=start + len(text)))
        example.text += gap * bool(example.text) + text
    return example


def tagger_examples():
    """Titles, and queries of two entities in either order."""
    values = {"brand": BRANDS, "colour": COLOURS, "material": MATERIALS, "product": PRODUCTS}
    examples = []
    for own, gap in ((values, " "), (CHINESE, "")):
        for chosen in itertools.product(*own.values()):
            parts = list(zip(own, chosen, strict=True))
            other = parts[len(examples) // 3 % (len(parts) - 1)]
            orders = parts, [other, parts[-1]], [parts[-1], other]
            examples += [tagged(order, gap) for order in orders]
    return examples


def drawn(product, colour, shift=0, form="PNG"):
    image = Image.new("RGB", (64, 64), "white")
    pen, box = ImageDraw.Draw(image), (8 + shift, 8, 52 + shift, 52)
    (pen.ellipse if PRODUCTS[product] == "Kitchen" else pen.rectangle)(box, fill=colour.lower())
    image.save(content := io.BytesIO(), form)
    return content.getvalue()


def items():
    """Only Acme's have clicks: by colour in the kitchen, and by material in furniture."""
    made = []
    for brand, colour, material, product in itertools.product(BRANDS, COLOURS, MATERIALS, PRODUCTS):
        title, category = f"{brand} {colour} {material} {product}", PRODUCTS[product]
        item = CatalogueItem(id=title.lower().replace(" ", "-"), title=title, category=category)
        if brand == "Acme":
            query = f"{colour} {product}" if category == "Kitchen" else f"{product} {material}"
            counts = {query.lower(): 9, f"acme {product.lower()}": 2, "gift": 0}
            item.clicks.extend(QueryClicks(query=text, clicks=n) for text, n in counts.items())
            item.image = drawn(product, colour)
        made.append(item)
    return made


def encoder(folder: Path) -> str:
    """The base of a tagger or a value model."""
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    words = [word.lower() for word in (*BRANDS, *COLOURS, *MATERIALS, *PRODUCTS)]
    characters = sorted({c for own in CHINESE.values() for word in own for c in word})
    names = {name: at for at, name in enumerate([*specials, *words, *characters])}
    backend = Tokenizer(models.WordPiece(names, unk_token="[UNK]"))
    backend.normalizer, backend.decoder = normalizers.BertNormalizer(), decoders.WordPiece()
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", 2), ("[SEP]", 3)]
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, unk_token="[UNK]", sep_token="[SEP]", pad_token="[PAD]"
    )
    config = transformers.BertConfig(
        vocab_size=len(names), hidden_size=32, num_hidden_layers=1, num_attention_heads=2,
        intermediate_size=32, max_position_embeddings=256,
    )  # fmt: skip
    torch.manual_seed(0)
    model = transformers.BertModel(config)
    model.embeddings.word_embeddings.weight.data *= 20
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def image_encoder(folder: Path) -> str:
    config = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=224, patch_size=56,
        initializer_range=0.1,
    )  # fmt: skip
    torch.manual_seed(0)
    transformers.Dinov2Model(config).save_pretrained(folder)
    return str(folder)


def tagger(base: str, shelf: Path) -> Path:
    """It reads the shop's English and Chinese. A writer's base is `tiny_models["bart"]`."""
    recipe = "tagger {} steps: 40 batch_size: 32 learning_rate: 0.03 rank: 2"
    return tiny_controllers.train(base, recipe, tagger_examples(), shelf)
