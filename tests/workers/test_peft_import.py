import json
from functools import cache
from pathlib import Path

import peft
import pytest
import torch
from transformers import AutoTokenizer

from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.methods_pb2 import Greedy, Prefix, Tuned
from steerline_workers.engine.model.loading import load_stock
from steerline_workers.training.peft_import import convert
from tests.server.evaluator import refused
from tests.tiny_controllers import shelve
from tests.workers.harness import SHELF, ask, start

PROMPT, TOKENS = "The cat sat on the mat", 8
PATTERNS = {"rank_pattern": {"v_proj": 5}, "alpha_pattern": {"q_proj": 9}, "use_rslora": True}
engine_of = cache(start)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def saved(model, folder, config_type, **options):
    stock = load_stock(model)
    task = "SEQ_2_SEQ_LM" if stock.config.is_encoder_decoder else "CAUSAL_LM"
    torch.manual_seed(0)
    if config_type is peft.LoraConfig:
        options = {"r": 3, "lora_alpha": 5, "init_lora_weights": False} | options
    adapted = peft.get_peft_model(stock, config_type(task_type=task, **options))
    adapted.save_pretrained(folder)
    return adapted.eval()


def converted(model, folder, **changes):
    config = json.loads(Path(folder, "adapter_config.json").read_text()) | changes
    weights = Path(folder, "adapter_model.safetensors").read_bytes()
    return convert(ControllerCard(training={"model": model}), json.dumps(config), weights)


def greedy(model, *methods, **fields):
    engine = engine_of(model)
    engine.submit("only", ask(PROMPT, Greedy(), *methods, max_tokens=TOKENS, **fields))
    while not (events := engine.step().events):
        pass
    assert not events[0].failure.message
    return list(events[0].update.result.outputs[0].token_ids)


@pytest.mark.parametrize(
    ("family", "config_type", "options"),
    [
        ("gpt2", peft.LoraConfig, {"target_modules": "all-linear"}),
        ("llama", peft.LoraConfig, PATTERNS),
        ("t5", peft.LoraConfig, {"target_modules": "all-linear"}),
        ("gpt2", peft.PrefixTuningConfig, {"num_virtual_tokens": 4, "prefix_projection": True}),
        ("llama", peft.PrefixTuningConfig, {"num_virtual_tokens": 4}),
        ("t5", peft.PrefixTuningConfig, {"num_virtual_tokens": 4, "token_dim": 48}),
        ("bart", peft.PrefixTuningConfig, {"num_virtual_tokens": 4, "num_attention_heads": 4}),
    ],
)
def test_the_engine_writes_what_peft_writes(tiny_models, tmp_path, family, config_type, options):
    model = tiny_models[family]
    adapted = saved(model, tmp_path, config_type, **options)
    inputs = AutoTokenizer.from_pretrained(model)(PROMPT, return_tensors="pt")
    settings = {"max_new_tokens": TOKENS, "do_sample": False, "num_beams": 1}
    (whole,) = adapted.generate(**inputs, **settings).tolist()
    theirs = whole[1 if adapted.config.is_encoder_decoder else inputs.input_ids.shape[1] :]

    digests = {"it": shelve(converted(model, tmp_path), SHELF.name).stem}
    method = Tuned if config_type is peft.LoraConfig else Prefix
    ours = greedy(model, method(controller="it"), controller_digests=digests)
    assert theirs in (ours, [*ours, adapted.generation_config.eos_token_id])
    assert ours != greedy(model)


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"modules_to_save": ["norm"]}, "modules_to_save"),
        ({"bias": "all"}, "bias"),
        ({"init_lora_weights": "olora"}, "init_lora_weights"),
        ({"target_modules": ["embed_tokens"]}, "embed_tokens"),
        ({"target_modules": ["lm_head"]}, "lm_head"),
    ],
)
def test_what_would_not_run_the_same_is_refused_by_name(tiny_models, tmp_path, options, phrase):
    saved(tiny_models["llama"], tmp_path, peft.LoraConfig, **options)
    with refused("INVALID_ARGUMENT", phrase):
        converted(tiny_models["llama"], tmp_path)


def test_an_adapter_for_another_model_is_refused(tiny_models, tmp_path):
    saved(tiny_models["llama"], tmp_path, peft.LoraConfig)
    with refused("INVALID_ARGUMENT", "does not fit"):
        converted(tiny_models["gpt2"], tmp_path)
    with refused("INVALID_ARGUMENT", "another shape"):
        converted(tiny_models["llama"], tmp_path, r=4)
