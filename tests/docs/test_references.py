import re

import pytest

from scripts import make_api_reference, make_method_reference
from scripts.protoc import FILES


@pytest.mark.parametrize("script", [make_api_reference, make_method_reference])
def test_it_is_current(script):
    assert script.PAGE.read_text("utf-8") == script.render(), "run `make stubs`"


def test_each_rpc_is_listed_with_its_role():
    protos = "".join(file.read_text("utf-8") for file in FILES)
    declared = re.findall(r"^  rpc (\w+)\(.*?ROLE_(\w+);", protos, re.MULTILINE | re.DOTALL)
    page = make_api_reference.PAGE.read_text("utf-8")
    listed = re.findall(r"^\| `([A-Z][a-z]\w+)` \|[^|]+\|[^|]+\| (\w+) \|", page, re.MULTILINE)
    assert declared and sorted(listed) == sorted((rpc, role.lower()) for rpc, role in declared)
