"""Controllers as a gateway knows them: it finds, checks and stores them, and runs none."""
