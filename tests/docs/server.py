"""The `steerline` command, with trainings in threads, as each process would import torch anew."""

import asyncio
import socket
from importlib import import_module

from steerline.cli import main
from steerline_server.controllers import training_host


async def start_thread(module, config, _environment):
    ours, theirs = socket.socketpair()

    def train():
        with theirs:
            import_module(module).serve(theirs, config)

    return asyncio.create_task(asyncio.to_thread(train)), ours


if __name__ == "__main__":
    training_host.start_child = start_thread
    training_host.end_child = lambda thread: thread
    training_host.lower_priority = lambda thread: None
    main()
