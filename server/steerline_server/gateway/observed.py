"""Measures each generation that a gateway hands to its host."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from steerline.v1.generation_pb2 import GenerateRequest, StreamGenerateResponse
from steerline_server.gateway.admission import Admission, work_of
from steerline_server.gateway.calls import Call, code_of, current_call
from steerline_workers.hosts.base import Host
from steerline_workers.telemetry import metrics

_GENERATING = "Generate", "StreamGenerate"
# Any other name is a caller's own, and each would be a time series for ever.
_served: set[str] = set()


async def generate_observed(
    host: Host, admission: Admission, request: GenerateRequest, *, stream: bool
) -> AsyncGenerator[StreamGenerateResponse, None]:
    """`host.generate` if it is admitted, under the id of the call that is being answered."""
    call = current_call.get()
    if not (call and call.rpc in _GENERATING):
        # A job's, which makes many requests under whichever call started it.
        call = Call("Generate")
    labels = metrics.labels_of(request, host.catalogue)
    _served.update(model.name for model in host.models)
    if request.model not in _served:
        labels = [each._replace(model="") for each in labels]
    call.facts |= {"model": request.model, "methods": [each.method for each in labels]}
    if call.log_prompts:
        call.facts["prompt"] = request.prompt or [turn.content for turn in request.messages]
    start, code = time.monotonic(), None
    try:
        with admission.admit(work_of(request), call.seconds_left()) as ticket:
            async with aclosing(host.generate(call.id, request, stream=stream)) as updates:
                async for update in updates:
                    if update.HasField("result"):
                        result, code, ticket.is_finished = update.result, "OK", True
                        metrics.count_result(labels, result, time.monotonic() - start)
                        call.facts["prompt_tokens"] = result.prompt_tokens
                        call.facts["generated_tokens"] = result.generated_tokens
                    yield update
    except BaseException as error:
        code = code or code_of(error)
        raise
    finally:
        metrics.count_request(labels, code or "UNKNOWN")
