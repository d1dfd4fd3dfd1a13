"""The loads that are measured, and the target that each must meet."""

from typing import NamedTuple

from benchmarks import GPT2, T5
from benchmarks.speed.shapes import GPT2_LARGE, LLAMA_8B
from benchmarks.speed.tasks import EIGHT, MIXED

GRPC, IN_PROCESS = "Steerline", "Steerline in process"
TRANSFORMERS, LEGACY = "transformers", "transformers 4.46"
CTRANSLATE2, PPLM_LOOP = "CTranslate2", "PPLM loop"
GRPC_INT8, CTRANSLATE2_INT8 = "Steerline int8", "CTranslate2 int8"
ORACLE, PRODUCTS = "one-request oracle", "its matrix products alone"
COMPILED, CONTINUOUS = "transformers compiled", "transformers continuous batching"


class Load(NamedTuple):
    method: str
    clients: int
    requests: int
    beside: "Load | None" = None

    def __str__(self) -> str:
        return f"{self.method} × {self.clients}" + (f" beside {self.beside}" if self.beside else "")


class Target(NamedTuple):
    """The least ratio of Steerline's speed through gRPC to that of a system under a load."""

    ratio: float
    system: str
    load: Load

    @property
    def loads(self) -> list[Load]:
        """A mix is set against the time that its parts would take one after another."""
        methods = MIXED if self.load.method == "mix" else [self.load.method]
        return [self.load._replace(method=method) for method in methods]


class Row(NamedTuple):
    name: str
    load: Load
    targets: list[Target]
    least_speed: float | None = None
    """In tokens a second."""
    system: str = GRPC

    @property
    def needs_encoder(self) -> bool:
        return self.load.method == "beam"


def _load(method: str, clients: int) -> Load:
    return Load(method, clients, max(3 * clients, 6))


def _plain(method: str, clients: int, over_transformers: float, over_ctranslate2: float) -> Row:
    load = _load(method, clients)
    peers = [
        Target(over_transformers, TRANSFORMERS, load),
        Target(over_ctranslate2, CTRANSLATE2, load),
        Target(0.85, PRODUCTS, load),
    ]
    return Row(f"{method}-{clients}", load, peers)


def _int8(clients: int) -> Row:
    load = _load("greedy", clients)
    return Row(f"int8-{clients}", load, [Target(1, CTRANSLATE2_INT8, load)], system=GRPC_INT8)


def _contrastive(clients: int) -> Row:
    load = _load("contrastive", clients)
    peer = Target(4 if clients == 8 else 3, LEGACY, load)
    return Row(f"contrastive-{clients}", load, [peer, Target(0.5, GRPC, _load("greedy", clients))])


def _steered(method: str, *peers: str) -> Row:
    load = _load(method, 8)
    return Row(f"{method}-8", load, [Target(4, peer, load) for peer in peers])


def _mixed(load: Load, other: Load) -> Row:
    return Row(f"mixed-{load.method}", load._replace(beside=other), [Target(0.4, GRPC, load)])


_GREEDY, _BEAM = _load("greedy", 1), _load("beam", 8)
# The loop takes one request at a time, so its speed with one client is its speed with 16.
_ONE_PPLM, _FOUR_PPLM = Load("pplm", 1, 3), Load("pplm", 4, 8)

# Small loads first, as a process keeps much of the memory that it has touched.
CPU_ROWS = [
    *(
        _plain(method, *figures)
        for figures in ((1, 2.5, 1.25), (8, 2, 1.25), (32, 2, 1))
        for method in ("greedy", "top-p")
    ),
    *map(_int8, (1, 8, 32)),
    _contrastive(1),
    _contrastive(8),
    *(_steered(method, TRANSFORMERS, CTRANSLATE2) for method in ("ban", "penalties")),
    *(_steered(method, LEGACY) for method in ("diverse-beam", "require")),
    Row("pplm-1", _ONE_PPLM, [Target(3, PPLM_LOOP, _ONE_PPLM)]),
    Row("pplm-8", Load("pplm", 8, 16), [Target(4, PPLM_LOOP, _ONE_PPLM)]),
    _mixed(_GREEDY, _FOUR_PPLM),
    _mixed(_FOUR_PPLM, _GREEDY),
    Row("pplm-16", Load("pplm", 16, 32), [Target(10, PPLM_LOOP, _ONE_PPLM)]),
    Row("beam-8", _BEAM, [Target(4, TRANSFORMERS, _BEAM)]),
]


# PEFT can batch one prefix or adapter, and is then no faster than transformers is without it.
_UNSTEERED = Target(4, TRANSFORMERS, _load("top-p", 8))


def _trained(method: str, share: float, *more: Target) -> Row:
    # The oracle takes one request at a time, so its speed with one client is its speed with 8.
    targets = [Target(share, GRPC, _load("top-p", 8)), Target(5, ORACLE, _load(method, 1))]
    return Row(f"{method}-8", _load(method, 8), [*targets, *more])


# The shipped controllers fit only GPT-2.
TRAINED_ROWS = [
    _trained("prefix", 0.9, _UNSTEERED),
    _trained("gedi", 0.4),
    _trained("dexperts", 0.4),
    Row(f"{EIGHT}-32", _load(EIGHT, 32), [Target(0.9, GRPC, _load("prefix", 32))]),
]


def _content(method: str, *more: Target) -> Row:
    return Row(f"{method}-8", _load(method, 8), [Target(4, ORACLE, _load(method, 1)), *more])


CONTENT_ROWS = {
    GPT2: [_content("cocon"), _content("mmi"), _content("l2w")],
    T5: [
        _content("ctrlsum", _UNSTEERED),
        _content("gsum"),
        _content("mucoco"),
        _mixed(_GREEDY, Load("mucoco", 4, 8))._replace(name="mucoco-neighbour"),
    ],
}
"""By the model that they run on."""


def _on_gpu(method: str, clients: int, *against: tuple[float, str]) -> Row:
    load = Load(method, clients, max(10 * clients, 16))
    return Row(f"{method}-{clients}", load, [Target(*each, load) for each in against])


def _steered_on_gpu() -> list[Row]:
    contrastive, greedy = _on_gpu("contrastive", 64), _on_gpu("greedy", 64).load
    share = Target(0.75, GRPC, greedy)
    return [contrastive._replace(targets=[share]), _on_gpu("mix", 64, (0.8, GRPC))]


GPU_ROWS = {
    GPT2_LARGE: [
        *(_on_gpu(each, n, (2, COMPILED)) for n in (1, 64) for each in ("greedy", "top-p")),
        *_steered_on_gpu(),
        Row("pplm-1", _ONE_PPLM, [Target(6, PPLM_LOOP, _ONE_PPLM)]),
        Row("pplm-32", Load("pplm", 32, 128), [Target(80, PPLM_LOOP, _ONE_PPLM)]),
    ],
    LLAMA_8B: [
        _on_gpu("greedy", 1)._replace(least_speed=140),
        _on_gpu("greedy", 64, (2, COMPILED), (2, CONTINUOUS)),
        *_steered_on_gpu(),
    ],
}
