"""Starts and stops a gateway with its engine."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_reflection.v1alpha import reflection, reflection_pb2

from steerline.catalogue import plugin_pool
from steerline.v1 import generation_pb2
from steerline_server.gateway import listening
from steerline_server.gateway.generation import GenerationService
from steerline_server.gateway.rpc import add_service
from steerline_server.settings import load_settings
from steerline_workers.hosts.local import LocalHost

MAX_REQUEST_BYTES = 1 << 20
GENERATION = generation_pb2.DESCRIPTOR.services_by_name["GenerationService"]


@asynccontextmanager
async def open_gateway(**overrides: Any) -> AsyncIterator[str]:
    """Yields the address of a gateway whose models are loaded. Arguments are `Settings` fields."""
    settings = load_settings(**overrides)
    # Checked before the models load and bound after, so that an open port means a ready server.
    listening.require_free(settings.listen)
    host = LocalHost(settings)
    checks = health.aio.HealthServicer()
    loop = asyncio.get_running_loop()

    def on_health(healthy: bool) -> None:
        status = HealthCheckResponse.SERVING if healthy else HealthCheckResponse.NOT_SERVING
        for service in (health.OVERALL_HEALTH, GENERATION.full_name):
            asyncio.run_coroutine_threadsafe(checks.set(service, status), loop)

    async with AsyncExitStack() as shutdown:
        shutdown.push_async_callback(host.close)
        await host.start(on_health)
        server = grpc.aio.server(
            options=[
                # By default a second server binds the same port and takes half of the calls.
                ("grpc.so_reuseport", 0),
                ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
            ]
        )
        add_service(server, GENERATION, GenerationService(host))
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        services = [GENERATION.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        files = generation_pb2.DESCRIPTOR, health_pb2.DESCRIPTOR, reflection_pb2.DESCRIPTOR
        pool = plugin_pool(host.catalogue.plugin_files, *files)
        reflection.enable_server_reflection(services, server, pool)
        address = listening.bind(server, settings.listen)
        await server.start()
        shutdown.push_async_callback(server.stop, settings.drain_seconds)
        shutdown.push_async_callback(checks.enter_graceful_shutdown)
        yield address
