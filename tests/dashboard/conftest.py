from tests.dashboard.rating import rated_run  # noqa: F401
from tests.dashboard.site import browser, open_page, site  # noqa: F401
from tests.server.evaluator import fresh  # noqa: F401
