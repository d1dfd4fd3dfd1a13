"""`make demo`: the dashboard on a real run, a study, and a made-up shop with its A/B test."""
