"""`make demo`: the dashboard on a real run, a study to rate and a simulated experiment."""
