"""Pure statistics: intervals, paired differences, raters' agreement and A/B tests."""
