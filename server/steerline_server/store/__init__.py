"""All SQL. Each module is plain functions of a connection; `Store` runs them in transactions."""

# Each adds its tables to `schema.metadata`.
from steerline_server.store import catalogue_schema as catalogue_schema
from steerline_server.store import controller_schema as controller_schema
from steerline_server.store import experiment_schema as experiment_schema
from steerline_server.store import generation_schema as generation_schema
from steerline_server.store import key_schema as key_schema
from steerline_server.store import study_schema as study_schema
