"""What rating studies need beside SQL and statistics: rubrics, checks of input, and reports."""
