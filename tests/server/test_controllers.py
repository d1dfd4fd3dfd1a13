import numpy as np
import pytest
from safetensors.numpy import load_file

from steerline import Client
from steerline.naming import full_name
from steerline.v1.controller_service_pb2 import ListControllersRequest, ListControllersResponse
from steerline.v1.jobs_pb2 import JOB_STATE_CANCELLED, JOB_STATE_QUEUED, JOB_STATE_RUNNING
from steerline_evaluators.controllers import files
from tests.server.controllers import ROWS, TRAINING_SECONDS, in_several_pieces, rewritten
from tests.server.evaluator import refused
from tests.server.gateway import serving, wait_until
from tests.tiny_controllers import Controllers


@pytest.fixture
def registry(evaluator_server):
    """On each kind of database."""
    with Client(evaluator_server.address) as client:
        yield client


def test_a_file_comes_back_as_it_went_in(registry, trained, fresh, tmp_path):
    name, file = fresh(), in_several_pieces(trained["prefixes"], tmp_path / "in")
    stored = registry.controllers.import_file(name, file, request_id=name)
    assert registry.controllers.import_file(name, file, request_id=name) == stored
    assert (stored.version, stored.digest) == (1, files.digest_of(file))
    registry.controllers.export_file(name, tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == file.read_bytes()
    with refused("INVALID_ARGUMENT", "exists"):
        registry.controllers.export_file(name, tmp_path / "out")


def test_a_variant_pins_and_keeps_its_version_and_numbers_are_not_reused(registry, trained, fresh):
    name, controllers = fresh(), registry.controllers
    controllers.import_file(name, trained["prefixes"])
    variant = registry.evaluator.create_variant(name, methods=[f"gedi:controller={name},label=sky"])
    assert variant.generation.methods[0].gedi.controller == f"{name}@1"
    controllers.import_file(name, trained["others"])
    assert controllers.get(name).version == 2
    with refused("INVALID_ARGUMENT", "several versions"):
        controllers.delete(name)
    with refused("FAILED_PRECONDITION", f"variant {name}"):
        controllers.delete(f"{name}@1")
    controllers.delete(f"{name}@2")
    registry.evaluator.delete_variant(name)
    controllers.delete(name)
    with refused("NOT_FOUND", "unknown controller"):
        controllers.get(name)
    assert controllers.import_file(name, trained["prefixes"]).version == 3


def test_pages_hold_each_version_once_and_the_shipped_ones_last(registry, trained, fresh):
    for _ in range(2):
        registry.controllers.import_file(fresh(), trained["prefixes"])
    paged, request = [], ListControllersRequest(page_size=1)
    while not paged or request.page_token:
        page = registry.call("ListControllers", request, ListControllersResponse)
        (only,) = page.controllers
        paged.append(full_name(only))
        request.page_token = page.next_page_token
    assert paged == list(map(full_name, registry.controllers.list()))
    assert paged[len(paged) - len(files.shipped()) :] == [f"{name}@0" for name in files.shipped()]


def test_a_bad_file_is_refused_and_nothing_is_kept(client, trained, fresh, tmp_path):
    name, good = fresh(), trained["prefixes"]
    prefixes, elsewhere = load_file(good)["prefixes"], files.read_card(good)
    elsewhere.base.name, elsewhere.base.weights_digest = str(tmp_path), "other"
    (tmp_path / "text").write_text("no tensors here")
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(5 << 30)
    for file, phrase in {
        tmp_path / "text": "not a controller",
        tmp_path / "huge": "size_bytes",
        rewritten(good, tmp_path / "nan", prefixes=prefixes * np.float16("nan")): "not finite",
        rewritten(good, tmp_path / "few", prefixes=prefixes[:1]): "lacks the tensors",
        rewritten(good, tmp_path / "base", elsewhere): "must be served",
    }.items():
        with refused("INVALID_ARGUMENT", phrase):
            client.controllers.import_file(name, file)
    with refused("NOT_FOUND", name):
        client.controllers.get(name)


@pytest.mark.parametrize("recipe", ["codes", "adapter", "topics", "head", "whole"])
def test_each_form_of_file_imports(client, trained, fresh, recipe):
    found = client.controllers.import_file(fresh(), trained[recipe])
    assert found.card == files.read_card(trained[recipe])


def test_a_base_is_found_under_another_name(client, trained, tiny_models, fresh, tmp_path):
    card = files.read_card(trained["prefixes"])
    card.base.name = "another/name"
    file = rewritten(trained["prefixes"], tmp_path / "file", card)
    assert client.controllers.import_file(fresh(), file).card.base.name == tiny_models["gpt2"]
    with refused("INVALID_ARGUMENT", "trained on another/name"):
        client.controllers.import_file(fresh(), file, model=tiny_models["llama"])


def test_a_request_gets_the_newest_version_on_the_model_that_fits(
    client, tiny_models, fresh, tmp_path
):
    name, on_llama = fresh(), Controllers(tiny_models["llama"], False, tmp_path)
    methods, replies = ["greedy", f"prefix:controller={name},label=sky"], []
    for recipe in ("prefixes", "others"):
        client.controllers.import_file(name, on_llama[recipe])
        replies.append(client.generate("The cat", methods=methods, max_tokens=8))
    assert [(each.model, *each.controllers) for each in replies] == [
        (tiny_models["llama"], f"{name}@{version}") for version in (1, 2)
    ]
    assert replies[0].outputs[0].log_prob != replies[1].outputs[0].log_prob
    with refused("INVALID_ARGUMENT", "does not fit"):
        client.generate("a", methods=methods, model=tiny_models["gpt2"])
    for method in ("prefix", "gedi"):
        spec = f"{method}:controller={name},label=sky"
        client.evaluator.create_variant(fresh(), methods=[spec])
        with refused("INVALID_ARGUMENT", "does not fit"):
            client.evaluator.create_variant(fresh(), methods=[spec], model=tiny_models["gpt2"])
    for spec, code, phrase in [
        (f"prefix:controller={name},label=sea", "INVALID_ARGUMENT", "unknown label 'sea'"),
        (f"tuned:controller={name}", "INVALID_ARGUMENT", "does not work with tuned"),
        (f"prefix:controller={name}@3,label=sky", "NOT_FOUND", f"{name}@2, {name}@1"),
    ]:
        with refused(code, phrase):
            client.generate("a", methods=[spec])


def test_a_classifier_chooses_the_model_only_where_it_needs_its_tokens(
    client, tiny_models, fresh, tmp_path
):
    name = fresh()
    on_llama = Controllers(tiny_models["llama"], False, tmp_path)
    client.controllers.import_file(name, on_llama["classifier"])
    for method, model in {"constraint": "llama", "rerank": "gpt2"}.items():
        methods = [f"{method}:controller={name},label=sky"]
        assert client.generate("The cat", methods=methods, max_tokens=2).model == tiny_models[model]


def test_a_controller_classifies_and_is_a_metric(client, trained, fresh):
    name, texts = fresh(), ["a distant moon", "the dog ran"]
    digest = client.controllers.import_file(name, trained["head"]).digest
    found = list(client.controllers.classify(name, texts))
    assert [sum(each.values()) for each in found] == pytest.approx([1, 1])
    results = client.evaluator.score(texts, [f"attribute:controller={name},label=sky"])
    result = results["attribute_probability"]
    assert result.value == pytest.approx(np.mean([each["sky"] for each in found]))
    assert f"controller:{name}@1" in result.signature and digest in result.signature
    with refused("INVALID_ARGUMENT", "unknown label 'sea'"):
        client.evaluator.score(texts, [f"attribute:controller={name},label=sea"])


def test_a_training_that_cannot_work_is_refused_at_once(client, tmp_path):
    for kind, options, phrase in [
        ("gedi", {"model": str(tmp_path)}, "must be served"),
        ("gedi", {"labels": ["sky"]}, "two values"),
        ("gedi", {"labels": ["sea"]}, "unknown label 'sea'"),
        ("gedi:generative=2", {}, "generative"),
        ("jedi", {}, "did you mean gedi"),
    ]:
        with refused("INVALID_ARGUMENT", phrase):
            client.controllers.train(kind, "never", ROWS, **options)


def test_a_training_goes_on_after_a_cancellation_and_a_kill(tiny_models, tmp_path):
    arguments = "--only=evaluator", f"--model={tiny_models['gpt2']}", f"--home={tmp_path}"
    arguments += "--checkpoint-seconds=0", "--job-lease-seconds=3"
    steps, settings = 200, {"batch_size": 2, "max_tokens": 8, "request_id": "once"}
    with serving(*arguments) as first, Client(first.address) as client:
        job = client.controllers.train("dexperts", "kept", ROWS, steps=steps, **settings).name
        again = client.controllers.train("dexperts", "kept", ROWS, steps=steps, **settings)
        assert again.name == job
        wait_until(first.process.children)
        behind = client.controllers.train("dexperts", "behind", ROWS).name
        wait_until(lambda: client.evaluator.get_job(behind).state == JOB_STATE_QUEUED)
        assert client.evaluator.get_job(job).state == JOB_STATE_RUNNING
        assert client.evaluator.cancel_job(behind).state == JOB_STATE_CANCELLED
        assert client.evaluator.cancel_job(job).state == JOB_STATE_CANCELLED
        wait_until(lambda: not first.process.children())
        client.evaluator.resume_job(job)

        def has_saved():
            state = client.controllers.get_training(job)
            return state.checkpoint_step or state.controller or state.job.error

        wait_until(has_saved, TRAINING_SECONDS)
        before = client.controllers.get_training(job)
        first.process.kill()
    with serving(*arguments) as second, Client(second.address) as client:
        made = client.controllers.wait_for_training(job)
        assert client.evaluator.get_job(job).steps[0].done_count == steps
        client.controllers.delete_training(job)
        assert client.controllers.get("kept") == made
    assert made.version == 1
    assert [point.step for point in made.card.curve] == list(range(5, steps + 1, 5))
    assert made.card.curve[0] == before.card.curve[0]
