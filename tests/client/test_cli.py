import json
import os
import pty
import signal
import subprocess
import sys
import unicodedata
from importlib.metadata import version

import pytest

from tests.server.gateway import (
    ENDLESS,
    PLUGIN,
    STEERLINE,
    environment,
    error_line,
    running,
    steerline,
    wait_until,
    wait_until_idle,
)

NO_MODEL = "/no/such/model"


@pytest.fixture
def remote(gateway):
    return lambda *arguments: steerline(*arguments, STEERLINE_ADDRESS=gateway.address)


def run_without(module, *arguments):
    code = f"import sys; sys.modules[{module!r}] = None; from steerline.cli import main; main()"
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, env=environment(), capture_output=True, text=True)


def test_generate_prints_the_text_with_control_characters_escaped(remote, client):
    arguments = ["generate", "Hi", "--seed", 1, "--min-tokens", 200, "--max-tokens", 200]
    text = client.generate("Hi", seed=1, min_tokens=200, max_tokens=200).outputs[0].text
    controls = {c for c in text if unicodedata.category(c) == "Cc"} - set("\t\n")
    assert controls, "a random model writes every byte"
    escapes = {ord(c): f"\\u{ord(c):04x}" for c in controls}
    assert remote(*arguments).stdout == text.translate(escapes) + "\n"
    assert json.loads(remote(*arguments, "--json").stdout)["text"] == text


def test_several_texts_are_numbered(remote):
    output = remote("generate", "Hi", "--n", 2, "--max-tokens", 3, "--method", "beam").stdout
    assert output.startswith("[1] ")
    assert "\n[2] " in output


def test_system_sends_a_conversation(remote, client, tiny_models):
    model = tiny_models["llama"]
    result = remote(
        "generate", "Hi", "--system", "Be brief", "--model", model, "--seed=1", "--json"
    )
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}]
    reply = client.generate(messages=messages, model=model, seed=1)
    record = json.loads(result.stdout)
    assert (record["text"], record["prompt_tokens"]) == (reply.outputs[0].text, reply.prompt_tokens)


def test_rows_come_in_order_with_the_text_they_get_alone_and_bad_ones_fail_alone(
    remote, client, tmp_path
):
    prompts = ["007", "word " * 1000, "  two\nlines", 7, "天气", *(f"Row {i}" for i in range(8))]
    table = tmp_path / "prompts.jsonl"
    table.write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in prompts))
    result = remote("generate", "--input", table, "--seed=4", "--max-tokens=8", "--concurrency=3")
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert [record["line"] for record in records] == list(range(1, len(prompts) + 1))
    assert [record["line"] for record in records if "error" in record] == [2, 4]
    assert (records[1]["prompt"], "prompt" in records[3]) == (prompts[1], False)
    for prompt, record in zip(prompts, records, strict=True):
        if "error" not in record:
            assert record["text"] == client.generate(prompt, seed=4, max_tokens=8).outputs[0].text
    assert result.returncode == 1
    assert "2 of 13 rows failed; line 2" in result.stderr


def test_concurrency_bounds_the_requests_in_flight_and_ctrl_c_frees_them(gateway, client, tmp_path):
    (tmp_path / "p.csv").write_text("prompt\n" + "Hi\n" * 9)
    command = [STEERLINE, "generate", f"--input={tmp_path}/p.csv", f"--address={gateway.address}"]
    command += ["--method", *ENDLESS["methods"], "--min-tokens=240", "--max-tokens=240"]
    with subprocess.Popen([*command, "--concurrency=2"], stderr=subprocess.PIPE) as process:
        try:
            wait_until(lambda: running(client) >= 2)
            assert running(client) == 2
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, b"")
    wait_until_idle(client)


def test_the_progress_bar_leaves_standard_output_alone(gateway, tmp_path):
    (tmp_path / "p.csv").write_text("prompt\n[bold]Hi[/red]\n")
    command = [STEERLINE, "generate", f"--input={tmp_path}/p.csv", f"--address={gateway.address}"]
    screen, terminal = pty.openpty()
    try:
        output = subprocess.check_output(command, stderr=terminal, env=environment(TERM="xterm"))
        assert b"Generating" in os.read(screen, 1 << 16)
    finally:
        os.close(screen)
        os.close(terminal)
    assert json.loads(output)["prompt"] == "[bold]Hi[/red]"


def test_without_an_address_a_private_gateway_runs_and_is_removed(client, tiny_models, tmp_path):
    arguments = ["generate", "Hi", "--seed=2", "--json", "--method=pause:seconds=0"]
    result = steerline(
        *arguments, "--model", tiny_models["gpt2"], STEERLINE_PLUGINS=PLUGIN, TMPDIR=str(tmp_path)
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(result.stdout)["text"] == client.generate("Hi", seed=2).outputs[0].text
    assert list(tmp_path.glob("steerline-*")) == []


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["Hi", "--method", "beams"], "did you mean beam?"),
        (["Hi", "--method", "sample:top_p=2"], "sample.top_p: must be"),
        (["Hi", "--method", "sample:top_p=2", "--method=pause", "--plugin", PLUGIN], "top_p"),
        (["Hi", "--precision", "int4"], "precision: Input should be"),
        (["Hi", "--max-tokens", "many"], "--max-tokens"),
        (["--input", "/no/such.csv"], "/no/such.csv: No such file"),
        ([], "either a prompt or --input"),
    ],
)
def test_bad_input_is_one_line_before_any_model_loads(arguments, phrase):
    assert phrase in error_line(steerline("generate", "--model", NO_MODEL, *arguments))


def test_a_gateways_failures_are_one_line(remote, nowhere):
    assert "no gateway answers" in error_line(steerline("models", "--address", nowhere))
    assert "--plugin has no effect" in error_line(remote("generate", "Hi", "--plugin", PLUGIN))
    late = remote("generate", "Hi", "--json", "--method=pause:seconds=0.2", "--timeout=0.3")
    assert "timeout" in error_line(late)


def test_methods_needs_no_server():
    listing = run_without("steerline_server", "methods").stdout
    assert "top_p: float; default 1; > 0, ≤ 1" in listing


def test_methods_and_models_describe_a_gateway(remote, tiny_models):
    (pause,) = json.loads(remote("methods", "pause", "--json").stdout)
    assert pause["parameters"][0]["rules"] == {"double": {"gte": 0, "lte": 1}}
    assert remote("models").stdout.startswith(f"{tiny_models['gpt2']}\n  gpt2 (decoder-only)")


def test_a_bare_client_says_what_to_install():
    assert ".[all]" in error_line(run_without("protovalidate", "generate", "Hi"))


def test_help_does_not_load_grpc():
    assert "generate" in run_without("grpc", "--help").stdout


def test_a_server_with_no_torch_says_what_to_install():
    assert ".[all]" in error_line(run_without("torch", "generate", "Hi"))


def test_a_scorer_with_no_torch_says_what_to_install(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    asking = "queries", "suggest", "Red Mug", "--arm", "extractive"
    result = steerline(*asking, PYTHONPATH=str(tmp_path), STEERLINE_HOME=str(tmp_path))
    assert "suggesting queries needs torch" in error_line(result)
    assert ".[all]" in error_line(result)


def test_version():
    assert steerline("--version").stdout == f"{version('steerline')}\n"
