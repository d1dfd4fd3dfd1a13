"""How soon each page of the dashboard is ready, on a large store of simulated data."""
