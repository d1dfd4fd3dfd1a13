"""Steerline and its peers behind one interface. A worker imports only the one that it runs."""
