"""The analyst plans a test, looks at it each morning and decides."""

import json
import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from steerline.v1.events_pb2 import Click, Impression
from tests.dashboard.site import AWKWARD, settled
from tests.dashboard.widgets import downloaded, downloaded_rows, row


def simulated_traffic(ctrs: dict[str, float], users: int):
    start = datetime.now(UTC) - timedelta(days=10)
    for arm, ctr in ctrs.items():
        for user in range(users):
            key, time = f"{arm}-{user}", start + timedelta(days=user % 9)
            yield Impression(id=key, user_id=key, arm=arm, time=time, segment="head")
            if user < ctr * users:
                yield Click(id=key, impression_id=key, time=time)


def test_from_a_plan_to_a_decision(site, open_page, fresh):
    name, ours, experiments = fresh(), fresh(), site.client.experiments
    site.client.evaluator.create_variant(ours, methods=["greedy"])
    arms = f"variant={ours}&external=old&external=bad&control=old&segment=head"
    page = open_page(f"/experiments?new=1&{arms}&ctr=20&lift=30")
    plan = experiments.plan(ctr=0.2, min_lift=0.3, weights=[1, 1, 1])
    expect(page.get_by_test_id("stMetricValue").first).to_have_text(f"{plan.users:,}")
    page.get_by_role("textbox", name="Name").fill(name)
    page.get_by_role("textbox", name="Description").fill(AWKWARD)
    page.get_by_text("Its traffic will be simulated").click()
    expect(page.get_by_role("checkbox")).to_be_checked()
    settled(page)
    page.get_by_role("button", name="Launch").click()
    expect(page.get_by_text("No traffic yet")).to_be_visible()
    expect(page.get_by_text(AWKWARD)).to_be_visible()
    design = experiments.get(name).phases[0].design
    assert (design.control, design.min_lift, design.planned_users) == ("old", 0.3, plan.users)

    experiments.report(name, simulated_traffic({"old": 0.2, ours: 0.3, "bad": 0.1}, 1000))
    page.reload()
    expect(page.get_by_text(re.compile(f"Ship: {ours} is better.*bad is worse"))).to_be_visible()
    titles = ["Health", "Verdict", "CTR to date, simulated", "Lift to date, simulated", "Segments"]
    expect(page.get_by_role("heading", level=3)).to_contain_text(titles)
    expect(page.get_by_test_id("stVegaLiteChart").locator(".marks")).to_have_count(2)
    # Streamlit's own CSV of a chart's data would leave formulas in it.
    expect(page.locator('[aria-label^="Show data"]').first).to_be_attached()
    page.get_by_test_id("stVegaLiteChart").first.hover()
    expect(page.get_by_role("button", name="Fullscreen").first).to_be_visible()
    expect(page.get_by_role("button", name="Show data")).to_have_count(0)
    expect(row(page, "Segments", ours)).to_contain_text(re.compile(r"100\.0%.*30\.00%.*\+50\.0%"))

    page.get_by_role("button", name="Switch bad off").click()
    expect(page.get_by_role("button", name="Switch bad on")).to_be_visible()
    assert experiments.get(name).phases[0].off_arms == ["bad"]
    first = downloaded_rows(page, "Sums")[0]
    assert (first["arm"], first["clicks"], first["simulated"]) == (ours, "300", "True")
    assert json.loads(downloaded(page, "Snapshot").read_text())["verdict"] == "ship"

    page.get_by_role("button", name="End the experiment").click()
    page.get_by_role("button", name="End it").click()
    expect(page.get_by_text("ended, keeping old")).to_be_visible()
    assert experiments.assign(name, "anyone").arm == "old"


def test_a_bad_split_says_invalid(site, open_page, fresh):
    broken, experiments = fresh(), site.client.experiments
    arms = [{"name": "a", "weight": 9}, {"name": "b", "weight": 1}]
    experiments.create(broken, {"arms": arms, "segments": ["head"]}, simulated=True)
    experiments.report(broken, simulated_traffic({"a": 0, "b": 0}, 100))
    page = open_page("/experiments")
    expect(row(page, "Experiments", broken)).to_contain_text(re.compile(" simulated.*invalid"))
    page.get_by_role("link", name=broken).click()
    expect(page.get_by_role("alert")).to_contain_text("Invalid: Sample-ratio mismatch")
    expect(page.get_by_text("It needs clicks")).to_be_visible()
