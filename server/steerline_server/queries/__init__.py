"""Search queries as a gateway knows them: it has them made and looks them up, and runs no model."""
