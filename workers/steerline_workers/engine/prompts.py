"""Gives a request its prompt's tokens, and refuses what a model cannot read."""

from steerline.errors import invalid
from steerline.v1.generation_pb2 import GenerateRequest
from steerline.wording import shown
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.rows import Request
from steerline_workers.engine.tracks import Track, View


def read_prompt(message: GenerateRequest, request: Request) -> None:
    model, vocabulary = request.view.model, request.vocabulary
    request.text = message.prompt or "\n".join(each.content for each in message.messages)
    if message.messages:
        if not vocabulary.has_chat_template:
            raise invalid(f"messages: {model.name} has no chat template; send a prompt")
        request.is_chat = True
        request.prompt = vocabulary.encode_chat([(m.role, m.content) for m in message.messages])
    else:
        text = message.prompt
        for control in request.controls:
            text = control.rewrite(text)
        request.prompt_text = text
        if request.view.source_end is None:
            request.prompt = vocabulary.encode(text, closed=model.has_encoder)
        else:
            # As in training. An end mark in the text would pass for the one that closes it.
            plain = vocabulary.plain(text)
            request.prompt = plain and vocabulary.framed(plain, closed=False)
        if lost := vocabulary.unreadable_word(text, request.prompt):
            raise invalid(f"prompt: {model.name} cannot read {shown(lost)}; use another model")
        answers = model.has_encoder or request.view.source_end is not None
        request.last_character = "" if answers else text[-1:]
    if not request.prompt:
        raise invalid(f"{_field(message)}: holds nothing that {model.name} can read")


def require_readable(field: str, text: str, model: Model) -> None:
    """Of a method's parameter that the model is to read."""
    vocabulary = model.vocabulary
    tokens = vocabulary.plain(text.strip())
    if lost := vocabulary.unreadable_word(text, tokens):
        raise invalid(f"{field} has {shown(lost)}, which {model.name} cannot read")
    if max(tokens, default=0) >= vocabulary.size:
        raise invalid(f"{field} holds a token that {model.name} has no embedding for")
    if not any(vocabulary.pieces[token].strip() for token in tokens):
        raise invalid(f"{field} {shown(text)} holds nothing that {model.name} can read")


def check_length(track: Track, message: GenerateRequest) -> None:
    """Prefixes and codes take room too."""
    model, field, context = track.model, _field(message), track.model.family.context
    tokens = track.source_tokens or track.opening
    length = len(tokens) if model.has_encoder else track.length
    added = " with its controllers" if track.view != View(model) else ""
    if length > (longest := context - (not model.has_encoder)):
        raise invalid(
            f"{field}: must be at most {longest} tokens for {model.name}, got {length}{added}"
        )
    if message.max_tokens > (room := context - track.length):
        before = "the decoder's start token" if model.has_encoder else f"{length} of prompt"
        raise invalid(
            f"max_tokens: must be at most {room} for {model.name}, whose context is {context} "
            f"tokens with {before}{added}, got {message.max_tokens}"
        )
    if min(tokens) < 0 or max(tokens) >= model.vocabulary.size:
        raise invalid(f"{field}: holds a token that {model.name} has no embedding for")


def _field(message: GenerateRequest) -> str:
    return "messages" if message.messages else "prompt"
