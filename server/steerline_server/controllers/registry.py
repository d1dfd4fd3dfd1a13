"""Finds controllers, whether they are in the store or ship with the package."""

from functools import cache

from grpc import StatusCode

from steerline.catalogue import traits_of
from steerline.errors import SteerlineError
from steerline.naming import full_name, split_name
from steerline.v1.controllers_pb2 import Controller, ControllerCard
from steerline.v1.methods_pb2 import Rerank
from steerline.wording import unknown
from steerline_evaluators.controllers import files
from steerline_evaluators.controllers.shelf import shipped_by_digest
from steerline_evaluators.controllers.skills import methods_for, require_usable
from steerline_server.store import controllers
from steerline_server.store.database import Store
from steerline_server.store.lookup import Page


def described(name: str, card: ControllerCard, digest: str, size: int) -> Controller:
    return _with_methods(Controller(name=name, card=card, digest=digest, size_bytes=size))


@cache
def shipped() -> dict[str, Controller]:
    found = {
        file.stem: described(file.stem, files.read_card(file), digest, file.stat().st_size)
        for digest, file in shipped_by_digest().items()
    }
    for controller in found.values():
        controller.version = 0
    return found


async def find(store: Store, given: str) -> Controller:
    """Never from a cache, so that what any gateway has stored or deleted counts at once."""
    name, version = split_name(given)
    if version != 0 and (found := await store.read(controllers.find, given)):
        return _with_methods(found)
    if name in shipped() and not version:
        return shipped()[name]
    choices = await store.read(controllers.names_like, given)
    ours = [f"{name}@0"] if name in shipped() else shipped()
    complaint = unknown("controller", given, dict.fromkeys([*choices, *ours]))
    raise SteerlineError(StatusCode.NOT_FOUND, complaint)


async def find_classifier(store: Store, given: str) -> Controller:
    controller = await find(store, given)
    require_usable(f"cannot classify: {full_name(controller)}", controller.card, traits_of(Rerank))
    return controller


async def page_of(store: Store, page: Page) -> tuple[list[Controller], int | None]:
    """The shipped ones come last, as if they had the lowest ids."""
    ours = list(shipped().values())
    start = None if page.start is None else page.start - len(ours)
    found, following = await store.read(controllers.page_of, Page(page.size, start))
    found = list(map(_with_methods, found))
    if following is not None:
        return found, following + len(ours)
    left, room = ours[max(-(start or 0), 0) :], page.size - len(found)
    return found + left[:room], len(left[room:]) or None


def _with_methods(controller: Controller) -> Controller:
    """This release may have methods that the one which stored it lacked."""
    controller.methods[:] = methods_for(controller.card)
    return controller
