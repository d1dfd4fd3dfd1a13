"""`steerline methods` and `steerline models`."""

from steerline.catalogue import Catalogue
from steerline.cli.gateways import Gateway
from steerline.cli.printing import print_messages
from steerline.cli.terminal import print_text
from steerline.errors import invalid
from steerline.parameters import describe_methods, facts_in_words, kind_in_words
from steerline.specs import method_name
from steerline.v1.generation_pb2 import MethodInfo, ModelInfo
from steerline.wording import unknown


async def print_methods(gateway: Gateway, name: str | None, *, as_json: bool) -> None:
    if gateway.may_have_plugins:
        async with gateway.connect() as client:
            methods = await client.list_methods()
    else:
        methods = describe_methods(Catalogue())
    if name is not None:
        by_name = {method.traits.name: method for method in methods}
        if method_name(name) not in by_name:
            raise invalid(unknown("method", name, by_name))
        methods = [by_name[method_name(name)]]
    if as_json:
        print_messages(methods)
    else:
        print_text("\n\n".join(map(_method_entry, methods)))


async def print_models(gateway: Gateway, *, as_json: bool) -> None:
    async with gateway.connect() as client:
        models = await client.list_models()
    if as_json:
        print_messages(models)
    else:
        print_text("\n".join(map(_model_entry, models)))


def _method_entry(method: MethodInfo) -> str:
    lines = [f"{method.traits.name} ({kind_in_words(method)}): {method.traits.summary}"]
    for parameter in method.parameters:
        lines += [f"  {parameter.name}: {facts_in_words(parameter)}", f"      {parameter.help}"]
    return "\n".join(filter(str.strip, lines))


def _model_entry(model: ModelInfo) -> str:
    if not model.HasField("load"):
        return f"{model.name}\n  no worker serves it now"
    family = "encoder-decoder" if model.encoder_decoder else "decoder-only"
    chat = ", chat" if model.chat else ""
    return (
        f"{model.name}\n"
        f"  {model.architecture} ({family}{chat}), {model.precision} on {model.device}, "
        f"context of {model.context_tokens} tokens\n"
        f"  {model.load.running_requests} running, {model.load.waiting_requests} waiting, "
        f"{model.load.reserved_cache_tokens} of {model.cache_tokens} cache tokens reserved"
    )
