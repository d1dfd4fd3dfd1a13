import asyncio
import gc
import hashlib
import os
import time
import weakref

from safetensors.torch import load_file

from steerline.v1.engine_pb2 import FilePart
from steerline.v1.methods_pb2 import Pplm
from steerline_evaluators.config import ScoringConfig
from steerline_evaluators.controllers.files import read_card, shipped
from steerline_evaluators.controllers.shelf import Shelf
from steerline_evaluators.scorers.pool import Scorers
from steerline_workers.engine import controllers
from steerline_workers.hosts.supply import Supplier, shelve
from steerline_workers.training.plan import kind_of
from tests.tiny_controllers import Controllers
from tests.workers.harness import Served, ask, start

CONTENT = b"abcd"
DIGEST = hashlib.sha256(CONTENT).hexdigest()


async def test_a_transfer_outlives_its_caller_and_a_restart_of_its_engine(tmp_path):
    shelf, asked, halfway = Shelf(tmp_path), [], asyncio.Event()

    async def source(digest, offset):
        asked.append(offset)
        if len(asked) == 3:
            halfway.set()
            await asyncio.Event().wait()
        return FilePart(digest=digest, offset=offset, data=CONTENT[offset:][:1], last=offset == 3)

    async def put(part):
        shelve(shelf, part)

    supplier = Supplier(source, put)
    first, *others = (asyncio.create_task(supplier.supply([DIGEST], 0)) for _ in range(3))
    await halfway.wait()
    (partial,) = tmp_path.iterdir()
    partial.unlink()
    first.cancel()
    await asyncio.gather(*others)
    assert asked == [0, 1, 2, 2, 3, 0, 1, 2, 3]
    assert shelf.file(DIGEST).read_bytes() == CONTENT


def test_a_fetch_clears_what_killed_ones_left(tmp_path):
    same, old, under_way = (tmp_path / f"{name}.1.partial" for name in (DIGEST, "old", "new"))
    for file in (same, old, under_way):
        file.write_bytes(b"ab")
    os.utime(old, (0, 0))
    (shelf := Shelf(tmp_path)).add_part(DIGEST, 0, CONTENT, last=True)
    assert set(tmp_path.iterdir()) == {shelf.file(DIGEST), under_way}


def test_a_full_shelf_drops_the_files_least_lately_used_and_none_in_use(tmp_path):
    shelf = Shelf(tmp_path, most_bytes=350)

    def add(letter, idle_hours=0):
        digest = hashlib.sha256(content := letter * 100).hexdigest()
        shelf.add_part(digest, 0, content, last=True)
        os.utime(file := shelf.file(digest), (time.time() - 3600 * idle_hours,) * 2)
        return file

    (foreign := tmp_path / "mine.safetensors").write_bytes(b"x" * 1000)
    os.utime(foreign, (0, 0))
    used, oldest, older = add(b"a", 9), add(b"b", 8), add(b"c", 7)
    oldest.with_suffix(".model").mkdir()
    shelf.require([used.stem])
    new = add(b"d")
    assert set(tmp_path.iterdir()) == {foreign, used, older, new}
    more = add(b"e"), add(b"f")
    assert set(tmp_path.iterdir()) == {foreign, used, new, *more}


def test_a_scoring_process_keeps_only_a_few_controllers(tiny_models, tmp_path):
    trained = Controllers(tiny_models["gpt2"], False, tmp_path)
    scorers, loaded = Scorers(ScoringConfig(controller_cache=tmp_path)), []
    for name in ("head", "prefixes", "others", "codes"):
        loaded.append(weakref.ref(scorers.controller(name, trained[name].stem)))
        loaded[-1]().probabilities(["a cat"])
    gc.collect()
    assert [each() is not None for each in loaded] == [False, True, True, True]


def test_the_cards_that_ship_record_every_setting_that_has_a_default():
    for card in map(read_card, shipped().values()):
        params = getattr(card.training, kind_of(card.training))
        fields = (field for field in params.DESCRIPTOR.fields if field.has_default_value)
        assert all(params.HasField(field.name) for field in fields), card.command


def test_a_discriminators_file_is_read_once(tiny_models, monkeypatch):
    served, reads = Served(start(tiny_models["gpt2"])), []
    monkeypatch.setattr(controllers, "load_file", lambda f: reads.append(f) or load_file(f))
    served.run(ask("The cat", Pplm(controller="head", label="sky"), max_tokens=2))
    assert reads == [served.controllers["head"]]
