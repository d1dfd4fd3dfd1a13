from tests.server.controllers import trained  # noqa: F401
from tests.server.databases import database, postgres, shared_database  # noqa: F401
from tests.server.evaluator import evaluator, evaluator_server, fresh, start_evaluator  # noqa: F401
from tests.server.experiments import experiment_server, experiments  # noqa: F401
from tests.server.gateway import client, gateway, nowhere  # noqa: F401
