"""Places to run the engine. Importing a host never imports torch."""
