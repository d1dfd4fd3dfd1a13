import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from steerline import Client, SteerlineError
from steerline.v1.generation_pb2 import ModelInfo
from steerline_server.settings import load_settings
from tests.server.gateway import (
    ENDLESS,
    PATIENCE_SECONDS,
    PLUGIN,
    running,
    serving,
    steerline,
    wait_until,
)


def test_a_killed_engine_fails_its_requests_turns_health_red_and_comes_back(gateway, client):
    before = client.generate("Hi", seed=1, max_tokens=8).outputs[0].text
    with grpc.insecure_channel(gateway.address) as channel:
        service = HealthCheckRequest(service="steerline.v1.GenerationService")
        health = HealthStub(channel).Watch(service, timeout=4 * PATIENCE_SECONDS)
        assert next(health).status == HealthCheckResponse.SERVING
        stream = client.stream("Hi", **ENDLESS)
        next(stream)
        gateway.engine.kill()
        with pytest.raises(SteerlineError) as raised:
            list(stream)
        assert raised.value.code == grpc.StatusCode.UNAVAILABLE
        assert next(health).status == HealthCheckResponse.NOT_SERVING
        assert next(health).status == HealthCheckResponse.SERVING
    assert client.generate("Hi", seed=1, max_tokens=8).outputs[0].text == before


def test_a_signal_drains_a_second_cuts_it_short_and_no_engine_is_left(tiny_models):
    with (
        serving(
            "--model", tiny_models["gpt2"], "--plugin", PLUGIN, "--drain-seconds=600"
        ) as served,
        ThreadPoolExecutor() as pool,
        Client(served.address) as client,
    ):
        engine = served.engine
        endless = pool.submit(client.generate, "Hi", **ENDLESS)
        wait_until(lambda: running(client) == 1)
        short = client.stream("Hi", min_tokens=6, max_tokens=6)
        updates = [next(short)]
        served.process.send_signal(signal.SIGTERM)
        updates += short
        assert updates[-1].result.generated_tokens == 6
        wait_until(lambda: pool.submit(client.list_models).exception())
        served.process.send_signal(signal.SIGINT)
        assert served.process.wait(PATIENCE_SECONDS) == 0
        assert endless.exception().code == grpc.StatusCode.UNAVAILABLE
    assert not engine.is_running()


def failure_to_serve(*arguments):
    # With no such model, a start that is not refused fails too, and with another message.
    result = steerline("serve", "--model", "/no/such/model", *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    return line


def test_a_taken_address_is_refused_before_a_model_loads(gateway, tmp_path):
    assert "already in use" in failure_to_serve("--listen", gateway.address)
    with socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX):
        assert "already in use" in failure_to_serve("--listen", f"unix:{tmp_path}/s")


def test_a_missing_model_is_one_line():
    assert "/no/such/model" in failure_to_serve("--listen", "127.0.0.1:0")


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0", "host.invalid:0"])
def test_settings_refuse_any_address_but_loopback_without_tls(address):
    with pytest.raises(SteerlineError, match="listen: must be a loopback address"):
        load_settings(listen=address)


@pytest.mark.parametrize("address", ["localhost:0", "127.0.0.2:1", "[::1]:0", "unix:a/b"])
def test_settings_take_local_addresses(address):
    assert load_settings(listen=address).listen == address


def test_settings_come_from_variables_under_arguments(monkeypatch):
    monkeypatch.setenv("STEERLINE_MODELS", "a, b")
    monkeypatch.setenv("STEERLINE_PLUGINS", '["c,d.py"]')
    monkeypatch.setenv("STEERLINE_CACHE_SIZE", "1MiB")
    monkeypatch.setenv("STEERLINE_MAX_ROWS", "many")
    settings = load_settings(max_rows=3, models=None)
    assert (settings.models, settings.plugins) == (["a", "b"], ["c,d.py"])
    assert (settings.cache_size, settings.max_rows) == (1 << 20, 3)
    with pytest.raises(SteerlineError, match=r"STEERLINE_MAX_ROWS: .*got 'many'"):
        load_settings()


def test_jobs_get_a_quarter_of_an_engines_rows_by_default():
    settings, on_gpu = load_settings(), [ModelInfo(device="cuda:0")]
    assert (settings.most_job_requests([]), settings.most_job_requests(on_gpu)) == (16, 128)
    assert load_settings(job_requests=3).most_job_requests(on_gpu) == 3


def test_serve_has_an_option_for_every_setting():
    usage = steerline("serve", "--help").stdout
    options = [f"--{name.replace('_', '-').removesuffix('s')}" for name, _ in load_settings()]
    assert [option for option in options if option not in usage] == []
