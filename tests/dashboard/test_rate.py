"""The annotator's day, in a real browser."""

import time

import pytest
from playwright.sync_api import expect

from steerline import Client, Credentials
from steerline.rating_columns import read_rubric
from steerline_dashboard.web import signing_in
from tests.dashboard.rating import PROMPTS, VARIANTS, RaterPage, stored, worth
from tests.dashboard.site import AWKWARD
from tests.server.gateway import wait_until

ONE_ITEM = {"sample_size": 1, "variants": VARIANTS[:1]}


@pytest.fixture
def create(site, rated_run, fresh):
    def create(criteria=("fluency",), **design) -> str:
        design = {"raters_per_item": 1} | design
        return site.client.studies.create(fresh(), rated_run, criteria, **design).name

    return create


@pytest.fixture
def invite(site, fresh):
    return lambda study: site.client.studies.invite_rater(study, fresh()).secret


@pytest.fixture
def rate(open_page, invite):
    def rate(study: str, **options) -> RaterPage:
        rater = RaterPage(open_page(f"/rate?study={study}", invite(study), **options))
        rater.item(1)
        return rater

    return rate


def test_fifty_items_at_ten_keys_a_second_with_a_reload_in_the_middle(site, create, rate):
    study, expected = create(), []
    rater = rate(study)
    due = time.monotonic()

    def press(key: str) -> None:
        nonlocal due
        time.sleep(max(0, due - time.monotonic()))
        due = time.monotonic() + 0.1
        rater.press(key)

    for number in range(1, 2 * PROMPTS + 1):
        texts = rater.item(number)
        press(worth(texts[0]))
        if number == PROMPTS:
            rater.page.reload()
            assert rater.item(number) == texts
        press("Enter")
        expected.append((number, texts, [worth(texts[0])], 1))
    for words in ("You have finished", "All saved", "50 rated · 0 left"):
        rater.says(words)
    assert stored(site, study) == expected


def test_the_page_is_blind_and_literal_and_the_key_reaches_no_url(site, create, invite, open_page):
    study = create()
    key, page = invite(study), open_page("/sign-in", None)
    requests = []
    page.on("request", lambda request: requests.append(request))
    page.goto(signing_in.link(key, f"/rate?study={study}"), wait_until="commit")
    rater = RaterPage(page)
    assert AWKWARD in rater.item(1)[0]
    expect(rater.chosen).to_have_count(0)
    rater.says("A careful native speaker could have written it.")
    rater.press("3", "Enter")
    rater.item(2)
    expect(rater.chosen).to_have_count(0)
    rater.says("All saved")

    assert page.url == f"{site.url}/rate?study={study}"
    sent = [each.url + each.headers.get("referer", "") for each in requests]
    kept = page.evaluate("JSON.stringify([document.cookie, localStorage, sessionStorage])")
    assert key not in " ".join([*sent, kept])
    assert sum(each.url.endswith("SubmitRating") for each in requests) == 1
    for rpc in ("GetQueue", "LeaseItems"):
        assert "secret" not in page.request.post(f"/rater/{rpc}", data={"study": study}).text()
    for rpc, body in ("GetStudy", {"name": study}), ("GetQueue", "{"), ("GetQueue", " " * 200_000):
        assert page.request.post(f"/rater/{rpc}", data=body).json()["code"] == "INVALID_ARGUMENT"

    page.goto("/")
    expect(page.get_by_role("link", name=study)).to_contain_text("1 rated · 49 left")
    page.get_by_role("button", name="Sign out").click()
    rater.says("Open your personal link")


def test_back_amend_skip_and_flag(site, create, rate):
    study = create(["fluency", "sentiment"], sample_size=2)
    rater = rate(study)
    rater.press("9")
    rater.says("This question has no 9")
    rater.press("2", "Enter")
    rater.says("Answer the marked question first")
    rater.press("Backspace", "4", "3", "Enter", "s", "f")
    rater.page.keyboard.type("cut off: 5 *words*")
    rater.press("Enter")
    rater.item(4)

    rater.page.reload()
    rater.item(4)
    for number in (3, 2, 1):
        rater.press("ArrowLeft")
        rater.item(number)
    expect(rater.chosen).to_have_text(["4", "3"])
    rater.press("5", "ArrowRight")
    rater.says("Save your change first")
    rater.press("Enter")
    rater.item(4)
    rater.press("1", "1", "Enter")
    rater.says("2 rated · 2 skipped · 0 left")
    rater.says("All saved")
    assert [row[2:] for row in stored(site, study)] == [
        (["5", "positive"], 2),
        ([], 1),
        ([], 1),
        (["1", "negative"], 1),
    ]
    (flagged,) = site.client.studies.list_items(study, flagged_only=True)
    assert flagged.ratings[0].judgement.flag == "cut off: 5 *words*"


def test_nothing_is_lost_with_the_connection_or_with_the_tab(site, create, rate):
    study = create()
    rater = rate(study)
    context = rater.page.context
    context.set_offline(True)
    rater.press(*["2", "Enter"] * 10, "5", "Enter")
    rater.says("10 kept in this browser")
    rater.says("That key was not used")
    assert stored(site, study) == []
    context.set_offline(False)
    rater.item(11)
    expect(rater.chosen).to_have_count(0)

    # The gateway stores the next one, but its reply never comes.
    def lose_reply(route):
        route.fetch()
        route.abort()

    rater.page.route("**/SubmitRating", lose_reply)
    rater.press("3", "Enter", "4", "Enter")
    rater.says("2 kept in this browser")
    rater.page.unroute_all(behavior="ignoreErrors")
    rater.page.close()
    again = RaterPage(context.new_page())
    again.page.goto(f"/rate?study={study}")
    again.item(13)
    again.says("12 rated · 38 left")
    assert [row[2:] for row in stored(site, study)] == [([score], 1) for score in "222222222234"]


def test_streamlits_connection_dialog_takes_no_key_from_a_reason(site, create, invite, open_page):
    study, page = create(), open_page("/sign-in", None)
    page.add_init_script("""
        window.WebSocket = class extends WebSocket {
          constructor(...given) { super(...given); window.socket = this; }
        };
        new MutationObserver(() => (window.opened ||= !!document.querySelector(".stDialog")))
          .observe(document, { childList: true, subtree: true });
    """)
    page.goto(signing_in.link(invite(study), f"/rate?study={study}"), wait_until="commit")
    rater, typed = RaterPage(page), []
    rater.item(1)
    rater.press("f")
    page.context.set_offline(True)
    page.evaluate("socket.close()")

    def type_on() -> bool:
        has_opened = page.evaluate("opened")
        page.keyboard.type("ss", delay=50)
        typed.append("ss")
        return has_opened

    wait_until(type_on)
    expect(page.get_by_role("textbox")).to_have_value("".join(typed))
    expect(page.get_by_test_id("stDialog")).to_have_count(0)
    rater.item(1)


def test_a_rating_that_waits_never_goes_to_another_rater(site, create, invite, open_page, fresh):
    study, studies = create(raters_per_item=2, **ONE_ITEM), site.client.studies
    ann = studies.invite_rater(study, fresh())
    rater = RaterPage(open_page(f"/rate?study={study}", ann.secret))
    rater.item(1)

    def sign_in(key: str) -> None:
        rater.page.request.post("/sign-in", form={"key": key, "to": "/rate"}, max_redirects=0)

    with Client(site.address, Credentials(bo := invite(study))) as client:
        client.rating.lease_items(study)
    sign_in(bo)
    rater.press("4", "Enter")
    rater.says("This study is not open to you")
    assert stored(site, study) == []
    sign_in(ann.secret)
    rater.says("You have finished")
    (item,) = studies.list_items(study)
    assert [each.rater for each in item.ratings] == [ann.owner]


def test_held_is_not_finished_and_a_second_device_amends(site, create, invite, open_page):
    study = create(**ONE_ITEM)
    key = invite(study)
    with (
        Client(site.address, Credentials(invite(study))) as other,
        Client(site.address, Credentials(key)) as phone,
    ):
        (held,) = other.rating.lease_items(study).assignments
        rater = RaterPage(open_page(f"/rate?study={study}", key))
        rater.says("Others hold the last items")
        other.rating.submit_rating(study, held, skip=True)
        rater.item(1)
        phone.rating.submit_rating(study, phone.rating.get_assignment(study, 1), {"fluency": 1})
    rater.press("5", "Enter")
    rater.says("You have finished")
    rater.says("1 rated · 0 left")
    assert sorted(row[2:] for row in stored(site, study)) == [([], 1), (["5"], 2)]


def test_pairs_on_a_phone(site, create, rate):
    study = create(["preference", "fluency"], sample_size=4)
    rater = rate(study, viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    page = rater.page
    for number in range(1, 5):
        a, b = map(worth, rater.item(number))
        expect(page.locator(".text.a")).to_be_in_viewport()
        page.get_by_text("A is better" if a > b else "B is better").tap()
        page.get_by_role("button", name=f"A {a} ").tap()
        page.get_by_role("button", name=f"B {b} ").tap()
        assert page.locator(".desk").evaluate("e => e.getBoundingClientRect().right") <= 360
        page.get_by_role("button", name="Submit").tap()
    wait_until(lambda: len(stored(site, study)) == 4)
    # Whichever way round it was shown, the first text is the good variant's.
    for _, texts, answers, _ in stored(site, study):
        assert answers == ["a", *map(worth, texts)]


def test_chinese_with_an_input_method_and_a_scale_of_ten(site, create, rate):
    points = [{"criterion": "tens", "question": "?", "value": n} for n in range(1, 11)]
    study = create([*read_rubric(points), "fluency"], sample_size=2)
    rater = rate(study, locale="zh-CN")
    rater.says("通顺地道")
    keyboard = rater.page.context.new_cdp_session(rater.page)

    def through_input_method(*codes: str) -> None:
        for code in codes:
            event = {"key": "Process", "code": code, "windowsVirtualKeyCode": 229}
            keyboard.send("Input.dispatchKeyEvent", {"type": "rawKeyDown"} | event)

    through_input_method("Digit1", "Digit0", "Numpad3", "Enter")
    rater.item(2)
    through_input_method("Digit1", "Digit4", "KeyF")
    keyboard.send(
        "Input.imeSetComposition", {"text": "luan", "selectionStart": 4, "selectionEnd": 4}
    )
    through_input_method("Digit1", "Enter")
    keyboard.send("Input.insertText", {"text": "乱码"})
    rater.item(2)
    rater.press("Enter")
    rater.item(3)
    rater.says("已全部保存")
    assert [row[2] for row in stored(site, study)] == [["10", "3"], ["1", "4"]]
    (flagged,) = site.client.studies.list_items(study, flagged_only=True)
    assert flagged.ratings[0].judgement.flag == "乱码"
    rater.page.get_by_role("button", name="English").click()
    rater.says("Item 3")
