from tests.server.gateway import client, gateway, nowhere  # noqa: F401
