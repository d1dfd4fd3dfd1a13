"""A method from outside the package, as the manual shows it, through a real gateway."""

import re
from pathlib import Path

import pytest

from steerline import Client, SteerlineError
from steerline.catalogue import traits_of
from steerline.naming import Use, bases_for, require_fit
from steerline.specs import parse_spec
from steerline.v1.controllers_pb2 import Controller
from steerline.v1.generation_pb2 import ModelInfo
from steerline.v1.methods_pb2 import Greedy
from steerline_evaluators.controllers.files import read_card
from steerline_workers.config import EngineConfig
from steerline_workers.engine.engine import Engine
from tests.server.gateway import serving
from tests.workers import script
from tests.workers.harness import Served, ask, start, tokens_of

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/lipogram.py"


@pytest.fixture(scope="module")
def client(tiny_models):
    with (
        serving("--model", tiny_models["gpt2"], "--plugin", str(EXAMPLE)) as gateway,
        Client(gateway.address) as client,
    ):
        yield client


def texts(client, *methods):
    reply = client.generate("The cat", methods=methods, n=4, min_tokens=40, max_tokens=40, seed=1)
    return "".join(output.text for output in reply.outputs).lower()


def test_the_manual_shows_the_whole_example():
    assert EXAMPLE.read_text() in (ROOT / "docs/extending.md").read_text("utf-8")


@pytest.mark.parametrize("search", ["sample", "beam"])
def test_the_example_steers_any_search(client, search):
    letters = "".join(sorted(set(re.findall("[a-z]", texts(client, search))))[:8])
    assert letters
    assert not set(letters) & set(texts(client, search, f"lipogram:letters={letters}"))


def test_its_parameters_are_listed_and_checked(client):
    (listed,) = (method for method in client.list_methods() if method.traits.name == "lipogram")
    assert [(p.name, p.default_value) for p in listed.parameters] == [("letters", "e")]
    with pytest.raises(SteerlineError, match=r"lipogram\.letters.*123"):
        texts(client, "lipogram:letters=123")


def test_one_program_can_call_two_versions_of_a_plugin(client, tiny_models, tmp_path):
    other = tmp_path / "lipogram.py"
    other.write_text(EXAMPLE.read_text().replace('default = "e"', 'default = "a"'))
    assert "e" not in texts(client, "lipogram")
    with (
        serving("--model", tiny_models["gpt2"], "--plugin", str(other)) as gateway,
        Client(gateway.address) as second,
    ):
        assert {"a", "e"} & set(texts(second, "lipogram")) == {"e"}


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('name: "lipogram"', 'name: "greedy"', "another method is named greedy"),
        ("KIND_CONTROL", "KIND_SEARCH", "kind: METHOD_KIND_CONTROL"),
        ("stage = Stage.WORD_RULE", "", "needs a stage"),
        ("string letters", "strung letters", '"strung" is not defined'),
        ("(Control)", "", "defines no Search or Control"),
    ],
)
def test_a_faulty_plugin_is_refused_at_start(tiny_models, tmp_path, old, new, complaint):
    plugin = tmp_path / "faulty.py"
    plugin.write_text(EXAMPLE.read_text().replace(old, new))
    with pytest.raises(SteerlineError, match=re.escape(complaint)):
        Engine(EngineConfig(models=[tiny_models["gpt2"]], plugins=[str(plugin)]))


def test_an_editing_control_changes_only_its_own_rows(tiny_models, tmp_path):
    plugin = tmp_path / "no_echo.py"
    plugin.write_text(
        "from steerline_workers.plugins import EditingControl, Stage, message\n"
        "class NoEcho(EditingControl):\n"
        "    stage = Stage.FILTER\n"
        "    params_type = message('NoEcho', 'option (traits) = "
        '{name: "no_echo" kind: METHOD_KIND_CONTROL}; int32 also = 1;\')\n'
        "    def edit(self, row, edits):\n"
        "        edits.forbid(row.tokens[-1:])\n"
        "        edits.forbid([self.params.also])\n"
    )
    served = Served(start(tiny_models["gpt2"], plugins=[script.__name__, str(plugin)]))
    no_echo, stutter = served.engine.catalogue.types["no_echo"], script.Script(tokens=[7] * 6)
    plain, edited, outside = served.together(
        ask("a", Greedy(), stutter, *control, min_tokens=6, max_tokens=6)
        for control in ([], [no_echo()], [no_echo(also=10**6)])
    )
    assert tokens_of(plain.reply) == [(7,) * 6]
    assert [token == 7 for token in tokens_of(edited.reply)[0]] == [True, False] * 3
    assert outside.outcome.code == "INTERNAL"


def test_an_editing_control_with_no_stage_is_refused(tmp_path):
    plugin = tmp_path / "idle.py"
    plugin.write_text(
        "from steerline_workers.plugins import EditingControl, message\n"
        "class Idle(EditingControl):\n"
        "    params_type = message('Idle', 'option (traits) = "
        '{name: "idle" kind: METHOD_KIND_CONTROL};\')\n'
        "    def edit(self, row, edits):\n"
        "        edits.forbid([1])\n"
    )
    with pytest.raises(SteerlineError, match="needs a stage"):
        Engine(EngineConfig(plugins=[str(plugin)]))


@pytest.mark.parametrize("parent", ["pplm.Pplm", "cocon.Cocon", "rerank.Rerank"])
def test_a_control_that_could_be_ignored_beside_another_is_refused(tmp_path, parent):
    name = f"Second{parent.partition('.')[2]}"
    (plugin := tmp_path / f"{name}.py").write_text(
        "from steerline_workers.methods import cocon, pplm, rerank\n"
        "from steerline_workers.plugins import message\n"
        f"class Second({parent}):\n"
        f"    params_type = message('{name}', 'option (traits) = "
        '{name: "second" kind: METHOD_KIND_CONTROL};\')\n'
    )
    with pytest.raises(SteerlineError, match="need exclusive"):
        Engine(EngineConfig(plugins=[str(plugin)]))


PONDERER = """
from steerline_workers.plugins import Finding, PonderingSearch, message, top_k

class Slow(PonderingSearch):
    params_type = message("Slow", 'option (traits) = {name: "slow" kind: METHOD_KIND_SEARCH};')
    rounds = 0

    @classmethod
    def propose(cls, group, scores):
        return top_k(scores, 1)

    def advance(self, rows, candidates):
        self.next, self.is_pondering = super().advance(rows, candidates), True
        return []

    @classmethod
    def ponder(cls, searches, tracks):
        for search in searches:
            yield
            search.rounds += 1
            search.is_pondering = search.rounds % 2 == 1

    def conclude(self):
        return self.next

    def findings(self, row):
        return [Finding(name="rounds", value=self.rounds)]
"""


def test_a_search_may_ponder_and_report_findings(tiny_models, tmp_path):
    (plugin := tmp_path / "slow.py").write_text(PONDERER)
    served = Served(start(tiny_models["gpt2"], plugins=[str(plugin)]))
    slow = served.run(ask("The cat", parse_spec("slow", served.engine.catalogue)))
    assert tokens_of(slow) == tokens_of(served.run(ask("The cat", Greedy())))
    assert slow.outputs[0].findings[0].value == 2 * slow.generated_tokens


ADVISER = '''
from steerline_workers.methods import dexperts
from steerline_workers.plugins import message

class Adviser(dexperts.Dexperts):
    params_type = message("Adviser", """
        option (traits) = {name: "adviser" kind: METHOD_KIND_CONTROL
          controller: {role: ROLE_GUIDE, skill: SKILL_RIVAL_LABELS, shares_tokens: true}};
        string controller = 1 [(names_controller) = true];
        string label = 2;
        repeated string against = 3;
        double alpha = 4;
        double top_p = 5 [default = 1];
    """)
'''


def test_a_methods_message_alone_says_which_controllers_it_takes(tiny_models, tmp_path):
    (plugin := tmp_path / "adviser.py").write_text(ADVISER)
    served = Served(start(tiny_models["gpt2"], plugins=[str(plugin)]))

    def asking(method, controller):
        spec = f"{method}:controller={controller},label=sky,alpha=9,top_p=1"
        return ask("The cat", Greedy(), parse_spec(spec, served.engine.catalogue))

    new, known, misfit = served.together(
        [asking("adviser", "others"), asking("dexperts", "others"), asking("adviser", "head")]
    )
    assert tokens_of(new.reply) == tokens_of(known.reply)
    assert "head does not work with adviser, but with pplm or" in misfit.outcome.message

    guide = Controller(card=read_card(served.controllers["others"]))
    uses = [Use(traits_of(served.engine.catalogue.types["adviser"]), "others", guide)]
    assert bases_for(uses, "larger") == ["larger", tiny_models["gpt2"]]
    tokens = guide.card.base.tokenizer_digest
    require_fit(uses, ModelInfo(weights_digest="other", tokenizer_digest=tokens))
    with pytest.raises(SteerlineError, match="does not fit"):
        require_fit(uses, ModelInfo(weights_digest="other", tokenizer_digest="other"))
