"""Human rating of a run, as an analyst sees it."""
