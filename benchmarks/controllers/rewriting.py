"""The recipes and studies of MMI, Learning to Write and MuCoCO."""

from benchmarks.controllers.studies import Recipe, Study

RECIPES: dict[str, Recipe] = {}
STUDIES: dict[str, Study] = {}
