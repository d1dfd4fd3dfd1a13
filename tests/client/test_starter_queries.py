"""`steerline queries suggest` with no training, on the models that ship."""

import json

import pytest
from huggingface_hub import try_to_load_from_cache

from steerline import Client
from steerline.v1.query_service_pb2 import FALLBACK_REASON_NO_MODEL
from steerline_server.controllers.registry import shipped
from tests.server.gateway import serving, steerline

BASES = [shipped()[name].card.base.name for name in ("query-tagger", "query-writer")]
pytestmark = pytest.mark.skipif(
    not all(try_to_load_from_cache(base, "config.json") for base in BASES),
    reason="no test downloads a model; `steerline queries suggest TITLE` fetches these two",
)


def test_a_fresh_install_suggests_queries_for_a_table(tmp_path):
    titles = ["Oakfield Tan Leather Crossbody Bag for Women", "", "纯棉白色短袖T恤女夏季新款"]
    file = tmp_path / "items.jsonl"
    file.write_text("\n".join(json.dumps({"title": title}) for title in titles))
    home = str(tmp_path / "home")
    result = steerline("queries", "suggest", "--input", file, "--json", STEERLINE_HOME=home)
    english, empty, chinese = map(json.loads, result.stdout.splitlines())
    assert "bag" in english["queries"][0]["text"]
    assert english["queries"][0]["score"] >= english["queries"][-1]["score"]
    assert (english["fallback"], bool(chinese["queries"])) == (None, True)
    assert (result.returncode, empty["error"]["message"]) == (1, "title is empty")


def test_a_server_without_the_writers_base_answers_with_the_extractive_arm(tiny_models):
    title = "Oakfield Tan Leather Crossbody Bag for Women"
    with serving(f"--model={tiny_models['gpt2']}") as served, Client(served.address) as client:
        plain, chosen = (client.queries.suggest(title, arm=arm) for arm in (None, "extractive"))
    assert (plain.fallback, plain.fallback_reason) == (True, FALLBACK_REASON_NO_MODEL)
    assert plain.queries == chosen.queries
    assert "bag" in plain.queries[0].text
    assert not chosen.fallback
