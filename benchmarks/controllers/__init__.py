"""How well each trained method steers, measured by the product's own commands and runs.

Defaults were chosen on the even lines of each prompt file. This reports on the odd lines.
Controllers and runs are kept under .bench, so an interrupted benchmark goes on where it stopped.
"""
