"""A/B tests on live traffic: planning, launching and calling them."""
