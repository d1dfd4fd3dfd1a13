"""What every page shares: signing in, roles, a gateway that is down, and the command."""

import http.client
import signal
from urllib.parse import urlencode, urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from tests.dashboard.site import AWKWARD, dashboard
from tests.server.gateway import error_line, serving, steerline


def ask(url, method="GET", path="/", body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)
    headers["Content-Type"] = "application/x-www-form-urlencoded"
    connection.request(method, path, body and urlencode(body), headers)
    return connection.getresponse()


def test_a_shared_link_survives_signing_in_and_a_role_holds(open_page, site, fresh):
    key = site.client.access.create_key(fresh(), "caller")
    page = open_page("/playground?prompt=Shared", key=None)
    hosts = set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
    page.get_by_label("API key").fill("wrong")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("unknown")
    page.get_by_label("API key").fill(key.secret)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_label("Prompt", exact=True)).to_have_value("Shared")
    expect(page.get_by_test_id("stTopNavLink").filter(visible=True)).to_have_text(
        ["Playground", "System"]
    )
    assert key.secret not in page.url + page.content() + page.evaluate("document.cookie")
    assert hosts - {""} == {urlsplit(site.url).netloc}

    page.goto("/runs")
    expect(page.get_by_text("not for the role caller")).to_be_visible()
    site.client.access.revoke_key(key.name)
    page.get_by_role("link", name="System").click()
    expect(page.get_by_role("alert")).to_contain_text("revoked")


def test_a_name_in_a_link_stays_text_and_signing_out_ends_the_visit(open_page):
    page = open_page(f"/runs?{urlencode({'run': AWKWARD})}")
    expect(page.get_by_role("alert")).to_contain_text(f"Unknown run '{AWKWARD}'")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()


def test_pages_say_that_the_gateway_is_down_and_come_back(open_page, tmp_path):
    address = f"unix:{tmp_path}/socket"
    with dashboard("--address", address) as (url, _):
        page = open_page(f"{url}/runs", key=None)
        expect(page.get_by_text(f"No gateway answers at {address}")).to_be_visible()
        with serving("--only=evaluator", f"--listen={address}", f"--home={tmp_path}"):
            expect(page.get_by_text("No runs yet")).to_be_visible()
        expect(page.get_by_text("The gateway is unavailable")).to_be_visible()
        with serving("--only=evaluator", f"--listen={address}", f"--home={tmp_path}"):
            expect(page.get_by_text("No runs yet")).to_be_visible()
            with dashboard("--address", address, "--behind-tls-proxy") as (public, _):
                assert ask(public, "POST", "/sign-in", {"key": ""}).status == 401


def test_its_own_gateway_asks_for_keys_and_ends_with_it(open_page, tiny_models, tmp_path):
    home = {"STEERLINE_HOME": str(tmp_path)}
    key = steerline("keys", "create", "root", "--role=admin", **home).stdout.strip()
    variables = home | {"STEERLINE_API_KEY": key}
    with dashboard("--model", tiny_models["gpt2"], **variables) as (url, process):
        page = open_page(f"{url}/system", key=None)
        page.get_by_label("API key").fill(key)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("table", name="Models")).to_contain_text(tiny_models["gpt2"])
        expect(page.get_by_text("No jobs yet")).to_be_visible()
        children = process.children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert children
    assert psutil.wait_procs(children, 30)[1] == []


def test_other_sites_are_kept_out(site):
    form = {"key": site.key, "to": "//example.invalid"}
    assert ask(site.url, Host="example.invalid").status == 403
    assert ask(site.url, "POST", "/sign-in", form, Origin="http://localhost:1").status == 403
    assert ask(site.url, "POST", "/sign-in", form, Origin=site.url).getheader("location") == "/"


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["--listen=0.0.0.0:0"], "must be a loopback address"),
        (["--listen=8501"], "must be HOST:PORT"),
        (["--listen={taken}"], "Address already in use"),
    ],
)
def test_a_wrong_place_to_listen_is_refused_in_one_line(site, arguments, phrase):
    given = [argument.format(taken=urlsplit(site.url).netloc) for argument in arguments]
    assert phrase in error_line(steerline("dashboard", "--address", site.address, *given))
