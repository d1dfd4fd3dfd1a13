"""Starts and stops a gateway with its evaluator, and its engine or its link to a cluster."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import lru_cache
from typing import Any, cast

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_reflection.v1alpha import reflection, reflection_pb2

from steerline.addresses import socket_path
from steerline.catalogue import plugin_pool
from steerline.client import AsyncClient
from steerline.credentials import Credentials
from steerline.errors import invalid
from steerline.v1 import access_pb2, generation_pb2, workers_pb2
from steerline_server.controllers.drafts import source_in
from steerline_server.gateway import listening
from steerline_server.gateway.access import Guard, Reach
from steerline_server.gateway.backends import choose_backend
from steerline_server.gateway.fleet_metrics import Fleet
from steerline_server.gateway.generation import GenerationService, MethodListing
from steerline_server.gateway.idempotency import keep_forgetting
from steerline_server.gateway.rpc import Door, add_service
from steerline_server.generators import Generator, RemoteGenerator
from steerline_server.queries.making import load_tagger
from steerline_server.services.evaluator import open_evaluator
from steerline_server.services.keys import AccessService
from steerline_server.settings import Settings, load_settings
from steerline_server.store.database import Store
from steerline_workers.hosts.base import Host
from steerline_workers.telemetry import logs
from steerline_workers.telemetry.endpoint import monitored

MAX_REQUEST_BYTES = 1 << 20
ACCESS = access_pb2.DESCRIPTOR.services_by_name["AccessService"]
WORKERS = workers_pb2.DESCRIPTOR.services_by_name["WorkerService"]
GENERATION = generation_pb2.DESCRIPTOR.services_by_name["GenerationService"]


@asynccontextmanager
async def open_gateway(
    *, private: bool = False, suggests: bool = False, **overrides: Any
) -> AsyncIterator[str]:
    """Yields the address of a gateway whose models are loaded. Arguments are `Settings` fields.

    A `private` one serves a single command: it opens the store only if a call needs it, and runs
    only the jobs that its own calls ask for. On a unix socket, it asks for no key.
    One that `suggests` queries loads their tagger while its engine loads.
    """
    if private:
        overrides |= {"tls_certificate": "", "tls_key": "", "behind_tls_proxy": False, "broker": ""}
    settings = load_settings(**overrides)
    if private:
        # The environment may describe a server, and a command knows which services it needs.
        settings.only, settings.generator = overrides.get("only"), None
        # Its log is its user's terminal.
        settings.metrics_listen, settings.log_format, settings.log_prompts = None, "text", True
        settings.log_level = "debug" if settings.log_level == "debug" else "warning"
    logs.configure("gateway", settings)
    if settings.generator and settings.only != "evaluator":
        raise invalid("generator: has no effect without --only evaluator")
    tls = listening.load_tls(settings.tls_certificate, settings.tls_key)
    checks = health.aio.HealthServicer()
    loop = asyncio.get_running_loop()

    def on_health(healthy: bool) -> None:
        monitor.set_health(healthy)
        status = HealthCheckResponse.SERVING if healthy else HealthCheckResponse.NOT_SERVING
        for service in (health.OVERALL_HEALTH, GENERATION.full_name):
            asyncio.run_coroutine_threadsafe(checks.set(service, status), loop)

    async with AsyncExitStack() as shutdown:
        monitor = shutdown.enter_context(monitored(settings.metrics_listen))
        url = settings.database.get_secret_value() if settings.database else None
        # Keys and stored queries have their own connections, so neither waits behind a long read.
        store, lookups = (Store(url, settings.home.expanduser()) for _ in range(2))
        for each in (store, lookups):
            shutdown.push_async_callback(each.close)
            if not private:
                await each.open()
        guard = Guard(lookups, _reach(settings, private))
        await guard.require_ready()
        # Checked before the models load and bound after, so that an open port means a ready server.
        listening.require_free(settings.listen)
        services: dict[ServiceDescriptor, list[object]] = {ACCESS: [AccessService(store, guard)]}
        backend = choose_backend(settings, source_in(store))
        shutdown.push_async_callback(backend.close)
        if suggests:
            shutdown.callback(asyncio.create_task(load_tagger(store, backend.scorer)).cancel)
        await backend.start(on_health if settings.only != "evaluator" else lambda _: None)
        services[WORKERS] = [backend]
        monitor.registry.register(Fleet(backend))
        generator: Generator | None = None
        if backend.generates:
            generator = GenerationService(backend, store)
        if settings.only != "evaluator":
            services[GENERATION] = [generator]
            monitor.watch(backend.host)
            if not private:
                shutdown.callback(asyncio.create_task(keep_forgetting(store)).cancel)
        else:
            if settings.generator:
                client = AsyncClient(settings.generator, Credentials.from_environment())
                generator = RemoteGenerator(await shutdown.enter_async_context(client))
            services[GENERATION] = [MethodListing(generator)]
        if settings.only != "generation":
            evaluator = open_evaluator(
                settings, store, lookups, guard, backend, generator, private=private
            )
            services |= await shutdown.enter_async_context(evaluator)
        for service in services.keys() - {GENERATION}:
            await checks.set(service.full_name, HealthCheckResponse.SERVING)
        door = Door(guard, backend.meter, settings.log_prompts)
        server = _build_server(door, services, checks, backend.host)
        address = listening.bind(server, settings.listen, tls)
        await server.start()
        shutdown.push_async_callback(server.stop, settings.drain_seconds)
        shutdown.push_async_callback(checks.enter_graceful_shutdown)
        shutdown.callback(monitor.set_health, False)
        if settings.only == "evaluator":
            monitor.set_health(True)
        yield address


def _reach(settings: Settings, private: bool) -> Reach:
    if settings.is_public:
        return Reach.NETWORK
    return Reach.OWNER if private and socket_path(settings.listen) else Reach.MACHINE


def _build_server(
    door: Door,
    services: dict[ServiceDescriptor, list[object]],
    checks: health.aio.HealthServicer,
    host: Host,
) -> grpc.aio.Server:
    server = grpc.aio.server(
        options=[
            # By default a second server binds the same port and takes half of the calls.
            ("grpc.so_reuseport", 0),
            ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
        ]
    )
    for descriptor, parts in services.items():
        add_service(server, door, descriptor, parts)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    names = [*(s.full_name for s in services), health.SERVICE_NAME, reflection.SERVICE_NAME]
    files = *(s.file for s in services), health_pb2.DESCRIPTOR, reflection_pb2.DESCRIPTOR
    reflection.enable_server_reflection(names, server, cast(Any, _LivePool(host, files)))
    return server


class _LivePool:
    """Describes the plug-ins that a host has now, which in a cluster come with its workers."""

    def __init__(self, host: Host, files: Sequence[object]) -> None:
        self._host = host
        self._pool_of = lru_cache(1)(lambda known: plugin_pool(known.plugin_files, *files))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pool_of(self._host.catalogue), name)
