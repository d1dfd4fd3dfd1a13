from tests.dashboard.site import browser  # noqa: F401
from tests.server.controllers import trained  # noqa: F401
from tests.server.databases import postgres  # noqa: F401
from tests.server.evaluator import fresh  # noqa: F401
from tests.server.gateway import gateway  # noqa: F401
