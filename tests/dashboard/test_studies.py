"""The analyst orders ratings, checks the raters and reads the results."""

import re

from playwright.sync_api import expect

from steerline import Client, Credentials
from tests.dashboard.rating import VARIANTS, RaterPage, worth
from tests.dashboard.site import AWKWARD, settled
from tests.dashboard.widgets import downloaded_rows, row
from tests.server.evaluator import refused


def rate_the_rest(site, study: str, key: str, lean: int) -> None:
    """A simulated rater, who gives each text what it is worth, less `lean`."""
    with Client(site.address, Credentials(key)) as client:
        while batch := client.rating.lease_items(study, 10).assignments:
            for item in batch:
                score = max(1, int(worth(item.material.texts[0])) - lean)
                flag = AWKWARD if item.number == 2 and lean else None
                answers = {"fluency": score, "relevance": score}
                client.rating.submit_rating(study, item, answers, flag=flag)


def test_from_a_run_to_its_results(site, rated_run, open_page, fresh):
    study, ann, harsh = fresh(), fresh(), fresh()
    page = open_page(f"/studies?new=1&run={rated_run}")
    page.get_by_role("button", name="Create study").click()
    expect(page.get_by_role("alert")).to_contain_text("name")
    page.get_by_role("textbox", name="Name").fill(study)
    page.get_by_role("spinbutton", name="Prompts, of 25").fill("12")
    page.keyboard.press("Enter")
    expect(page.get_by_text("24 items, and 72 ratings")).to_be_visible()
    settled(page)
    page.get_by_role("button", name="Create study").click()
    expect(page.get_by_text("No raters yet")).to_be_visible()
    assert site.client.studies.get(study).design.run == rated_run

    page.get_by_role("textbox", name="Rater's name").fill(ann)
    page.get_by_role("button", name="Invite").click()
    link = page.locator("code", has_text="#key=").inner_text()
    rater = RaterPage(page.context.new_page())
    rater.page.goto(link, wait_until="commit")
    rater.press(*[worth(rater.item(1)[0])] * 2, "Enter")
    rater.says("1 rated")
    rater.says("All saved")
    rater.page.close()
    rate_the_rest(site, study, link.partition("#key=")[2], lean=0)
    rate_the_rest(site, study, site.client.studies.invite_rater(study, harsh).secret, lean=2)

    # Having opened a rater's link, the analyst is still signed in.
    page.reload()
    expect(row(page, "Raters", ann)).to_contain_text("24")
    expect(page.get_by_text("#key=")).to_have_count(0)
    page.get_by_role("tab", name="Agreement").click()
    found = site.client.studies.get_agreement(study)["fluency"]
    expect(row(page, "Agreement", "fluency")).to_contain_text(f"{found.alpha_ordinal.value:.2f}")
    expect(row(page, "Rater bias", harsh)).to_contain_text(re.compile(r"-1\.\d\d"))
    expect(row(page, "Disputed items", VARIANTS[0]).first).to_contain_text(AWKWARD)

    page.get_by_role("tab", name="Items").click()
    page.get_by_text("Flagged only").click()
    expect(row(page, "Items", "Worth")).to_have_count(1)
    expect(row(page, "Items", "Worth")).to_contain_text(f"{harsh} flagged it {AWKWARD}")
    exported = downloaded_rows(page, "Export the ratings")
    assert site.client.studies.measure_agreement(exported)["fluency"] == found

    page.goto(f"/studies?study={study}&tab=Results&without={harsh}")
    mean = site.client.studies.get_results(study, without_raters=[harsh]).results[0].value
    expect(row(page, "Results", "fluency")).to_contain_text(re.compile(f"{mean:.3f}.*better"))
    expect(row(page, "Correlations", "fluency").first).to_contain_text("+1.00")


def test_imported_names_stay_literal_and_a_report_follows_new_ratings(site, open_page, fresh):
    study, studies = fresh(), site.client.studies
    pair = {"variant": AWKWARD, "variant_b": "never stored", "criterion": AWKWARD, "rater": AWKWARD}
    studies.import_ratings(study, [pair | {"item": 1, "score": "a"}], simulated=True)
    page = open_page("/studies")
    expect(row(page, "Studies", study)).to_contain_text("simulated")
    page.get_by_role("link", name=study).click()
    expect(row(page, "Raters", AWKWARD)).to_be_visible()
    page.get_by_role("tab", name="Results").click()
    expect(row(page, "Win rates", AWKWARD)).to_contain_text("0.0%")
    studies.import_ratings(study, [pair | {"item": 2, "score": "b"}], simulated=True)
    page.get_by_role("tab", name="Agreement").click()
    expect(page.get_by_text("no item was rated twice")).to_be_visible()
    page.get_by_role("tab", name="Results").click()
    expect(row(page, "Win rates", AWKWARD)).to_contain_text("50.0%")


def test_an_own_rubric_a_new_link_a_dismissal_and_a_deletion(site, rated_run, open_page, fresh):
    study, ann, studies = fresh(), fresh(), site.client.studies
    page = open_page(f"/studies?new=1&run={rated_run}")
    page.get_by_role("textbox", name="Name").fill(study)
    page.get_by_text("More options").click()
    tables = [
        f"criterion,question,value,description\nappeal,{AWKWARD},1,No\nappeal,,2,Yes\n",
        "text,criterion,score\nA plain text.,appeal,2\n",
    ]
    shown = page.get_by_role("table", name="appeal"), page.get_by_text("One check in this many")
    for at, content in enumerate(tables):
        file = {
            "name": ("rubric.txt", "checks.csv")[at],
            "mimeType": "text/csv",
            "buffer": content.encode(),
        }
        page.locator("input[type=file]").nth(at).set_input_files(file)
        expect(shown[at]).to_be_visible()
    expect(shown[0]).to_contain_text(AWKWARD)
    settled(page)
    page.get_by_role("button", name="Create study").click()
    expect(page.get_by_text("No raters yet")).to_be_visible()
    found = studies.get(study)
    assert (found.design.criteria[-1].name, found.check_count) == ("appeal", 1)

    lost = studies.invite_rater(study, ann).secret
    page.get_by_role("textbox", name="Rater's name").fill(ann)
    page.get_by_role("button", name="Invite").click()
    expect(page.get_by_text(f"{ann} has a link already")).to_be_visible()
    page.get_by_text("Replace a link").click()
    page.get_by_role("button", name="New link").click()
    expect(page.locator("code", has_text="#key=")).to_be_visible()
    with Client(site.address, Credentials(lost)) as client, refused("UNAUTHENTICATED", "revoked"):
        client.rating.list_queues()
    settled(page)
    page.get_by_role("button", name="Dismiss").click()
    expect(row(page, "Raters", ann)).to_contain_text("no queue")

    page.get_by_role("tab", name="Design").click()
    page.get_by_role("button", name="Delete study").click()
    page.get_by_role("textbox", name="confirm").fill(study)
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.get_by_role("heading", name="Studies", exact=True)).to_be_visible()
    assert study not in [each.name for each in studies.list()]
