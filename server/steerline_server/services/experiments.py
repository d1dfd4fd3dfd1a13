"""ExperimentService."""

from steerline_server.store.database import Store


class ExperimentCalls:
    def __init__(self, store: Store) -> None:
        self._store = store
