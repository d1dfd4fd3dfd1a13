"""All SQL. Each module is plain functions of a connection; `Store` runs them in transactions."""
