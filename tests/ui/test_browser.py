"""Runs and their table, in real Chromium."""

import codecs
import threading

import pytest

from structgen.engines.base import Answer
from structgen.errors import EngineError, RowError
from structgen.tables import FORMATS, read_table
from tests.support.fake import FakeEngine
from tests.support.jobs import until
from tests.ui.browsing import ROWS, cell, download, expect, finished, generate, press
from tests.ui.site import SteppedEngine, character, name_in

pytestmark = pytest.mark.browser


def test_a_run_outlives_its_tab_and_any_other_tab_watches_stops_and_resumes_it(visit):
    engine = SteppedEngine()
    first = visit(engine)
    context, url = first.context, first.url
    first.locator("#rows textarea").fill("A\nB\nC\nD")
    press(first, "Generate")
    expect(first.get_by_text("Waiting for the first row")).to_be_visible()
    engine.answer("B")
    expect(first.locator(".summary")).to_contain_text("1 of 4 rows")
    expect(first.locator(ROWS)).to_have_count(1)

    second = context.new_page()
    second.goto(url)
    expect(second.locator(".summary")).to_contain_text("1 of 4 rows")
    expect(second.locator("#rows-note")).to_contain_text("4 rows")
    engine.answer("A")
    expect(second.locator(ROWS)).to_have_count(2)
    press(second, "Stop")
    for tab in (first, second):
        finished(tab, "Stopped at 2 of 4 rows")
    assert not engine.waiting()

    press(first, "Resume")
    until(engine.waiting)
    first.close()
    second.close()
    engine.answer("C")
    engine.answer("D")
    third = context.new_page()
    third.goto(url)
    finished(third, "4 of 4 valid")
    assert [name_in(request) for request, _ in engine.held] == list("ABCDCD")

    third.get_by_text("Stored runs (1)").click()
    expect(third.locator(".stored li")).to_contain_text("A, B, C")
    press(third, "Delete")
    press(third, r"Delete for good\?")
    expect(third.get_by_text("Your table will appear here")).to_be_visible()


def asks(request, about):
    """Whether this is the results panel's question about a ticket."""
    question = request.post_data_json["data"] if "/component_server" in request.url else None
    return isinstance(question, dict) and question.get("about") == about and bool(question.get("ticket"))


def test_stop_wins_over_a_generate_that_was_pressed_before_it(visit):
    engine, held = SteppedEngine(), []
    page = visit(engine)
    press(page, "Generate")
    engine.answer("Ron Weasley")
    expect(page.locator(".summary")).to_have_attribute("aria-busy", "true")
    page.reload()
    expect(page.locator("#rows-note")).to_contain_text("6 rows")
    expect(page.locator(".summary")).to_contain_text("1 of 6 rows")

    # The tab does not yet know that its second Generate only joins the run that is going.
    page.route("**/component_server/**", lambda one: held.append(one) if asks(one.request, "runs") else one.continue_())
    with page.expect_request(lambda request: asks(request, "runs")):
        page.keyboard.press("Control+Enter")
    with page.expect_response(lambda response: asks(response.request, "stop")):
        press(page, "Stop")
    until(lambda: not engine.waiting())
    held.pop().continue_()
    page.unroute_all()
    finished(page, "Stopped at 1 of 6 rows")
    assert len(engine.held) == 6

    # Generate reaches the server only after Stop.
    press(page, "Resume")
    engine.answer("Harry Potter")
    expect(page.locator(".summary")).to_contain_text("2 of 6 rows")
    page.route("**/queue/join*", lambda route: held.append(route), times=1)
    with page.expect_request("**/queue/join*"):
        page.keyboard.press("Control+Enter")
    press(page, "Stop")
    finished(page, "Stopped at 2 of 6 rows")
    with page.expect_response(lambda response: asks(response.request, "stop")):
        held.pop().continue_()
    finished(page, "Stopped at 2 of 6 rows")
    until(lambda: not engine.waiting())


def test_upload_and_download_in_each_format_and_as_an_exact_csv(visit, tmp_path):
    page = visit()
    (file := tmp_path / "wizards.csv").write_text("id;name\n007;Luna Lovegood\n@zoe;Zoë\n", encoding="cp1252")
    page.locator("#rows-part input[type=file]").first.set_input_files(file)
    expect(page.locator("#rows-note")).to_contain_text("2 rows")
    generate(page, "2 of 2 valid")
    for suffix in FORMATS[::-1]:
        page.locator(".format").select_option(suffix)
        saved = download(page, "Download")
        assert saved.suffix == f".{suffix}"
        assert all(text in read_table(saved).to_csv() for text in ("007", "Ravenclaw", "Zoë"))
    assert "'@zoe" in saved.read_text()
    assert saved.read_bytes().startswith(codecs.BOM_UTF8)
    expect(page.locator(".export-notes")).to_contain_text("1 cell")
    assert "\n@zoe" in download(page, "Download the exact CSV").read_text()


def test_markup_stays_text_everywhere(visit):
    markup = "<img src=x onerror=window.hacked=1> ${window.hacked=1} **bold** {{value}}"

    def reply(request):
        if name_in(request) == "fails":
            raise RowError(markup)
        return character(request)

    page = visit(reply=reply)
    page.locator("#rows textarea").fill(f"name\t{markup}\n{markup}\t1\nfails\t2")
    expect(page.locator("#rows-note")).to_contain_text("2 rows")
    generate(page, "1 failed")
    expect(page.locator(ROWS)).to_have_count(2)
    assert page.locator(".scroller").text_content().count(markup) == 4
    page.locator(ROWS).last.locator("th").click()
    expect(page.locator(".answer .remarks")).to_contain_text(markup)
    expect(page.locator(".source dt").last).to_have_text(markup)
    expect(page.locator(".stored li")).to_contain_text("<img src=x")
    assert page.locator("#desk img[src]").count() == 0
    assert page.evaluate("window.hacked") is None


def test_retry_failed_rows_keeps_the_good_ones(visit, shared_site):
    broken = {"Ron Weasley"}

    def reply(request):
        if name_in(request) in broken:
            raise RowError("The server rejected it.")
        return character(request)

    page = visit(reply=reply)
    generate(page, "5 of 6 valid")
    page.get_by_label("Rows to show").select_option("Failed")
    expect(page.locator(ROWS)).to_have_text(["2Ron WeasleyThe server rejected it.error"])
    broken.clear()
    shared_site[1].requests.clear()
    press(page, "Retry failed rows")
    finished(page, "6 of 6 valid")
    assert list(map(name_in, shared_site[1].requests)) == ["Ron Weasley"]


def test_a_retry_takes_the_raised_token_limit_and_leaves_the_rest_of_a_stopped_run(visit):
    engine = SteppedEngine()
    page = visit(engine)
    press(page, "Generate")
    until(lambda: len(engine.held) == 6)
    for _, future in engine.held[:2]:
        future.set_exception(RowError("Raise max_new_tokens."))
    expect(page.locator(".summary")).to_contain_text("2 failed")
    press(page, "Stop")
    finished(page, "Stopped at 2 of 6 rows")
    press(page, "Sampling.*")
    page.locator("#max_new_tokens input[type=number]").fill("600")
    press(page, "Retry failed rows")
    engine.answer("Hermione Granger")
    expect(page.locator(".summary")).to_contain_text("Retried 1 of 2 failed rows")
    assert [request.sampling.max_new_tokens for request, _ in engine.waiting()] == [600]
    engine.answer("Ron Weasley")
    finished(page, "Stopped at 2 of 6 rows · 2 valid")


def test_the_page_works_while_the_model_loads_and_restarts_a_failed_engine(visit):
    failed, attempts = threading.Event(), []
    engine = FakeEngine(character)
    engine.device, engine.remote, engine.reason = "NVIDIA L4", True, "It was asked for."
    engine.notes = lambda request: ["This server ignores min_p."]

    def opener(progress):
        attempts.append(progress("Downloading the model", 0.5))
        if len(attempts) == 1:
            failed.wait(90)
            raise EngineError("SGLang ran out of <b>memory</b>.")
        return engine

    page = visit(opener=opener)
    expect(page.locator("#engine")).to_contain_text("Downloading the model")
    press(page, "Generate")
    expect(page.locator(".summary")).to_contain_text("Waiting for the model")
    failed.set()
    expect(page.locator("#engine .failure")).to_contain_text("SGLang ran out of <b>memory</b>.")
    expect(page.locator("#run-note")).to_contain_text("Restart")
    press(page, "Restart")
    expect(page.locator("#engine .title")).to_contain_text("NVIDIA L4")
    expect(page.get_by_text("Rows leave this machine")).to_be_visible()
    expect(page.locator("#engine .reason")).to_contain_text("It was asked for.")
    generate(page, "6 of 6 valid")
    expect(page.locator(".run-notes")).to_have_text("This server ignores min_p.")
    engine.refresh = lambda: setattr(engine, "failure", "It died while idle.")
    expect(page.locator("#engine .failure")).to_contain_text("It died while idle.")

    cell(page, 0, 1).click()
    press(page, "Save")
    press(page, "Learn from the checks")
    expect(page.locator(".refused")).to_contain_text("The engine is not running")
    engine = FakeEngine(character)
    press(page, "Restart")
    expect(page.locator(".refused")).to_be_hidden()


def test_a_lost_server_and_an_expired_login_are_told_apart_and_the_message_goes(visit):
    page = visit()
    generate(page, "6 of 6 valid")
    messages = (page.locator("#results .offline"), page.locator("#engine .failure"))
    for handler, text in ((lambda route: route.abort(), "does not answer"), (unauthorised, "login has expired")):
        page.route("**/gradio_api/**", handler)
        for message in messages:
            expect(message).to_contain_text(text)
    page.unroute_all()
    for message in messages:
        expect(message).to_be_hidden()


def unauthorised(route):
    route.fulfill(status=401, json={"detail": {"error": "Not authenticated"}})


def test_gold_is_scored_marked_and_filtered_on_a_phone(visit):
    page = visit(reply=lambda request: Answer('{"team": "login"}', "end", [(17, -0.1)]), viewport=(390, 720))
    press(page, "Classify")
    expect(page.locator("#rows-note")).to_contain_text("8 rows")
    generate(page, "8 of 8 valid")
    expect(page.locator(".scores table").first).to_contain_text("25% (2 of 8)")
    expect(page.locator(".scores table").last).to_contain_text("billinglogin2")
    expect(page.locator(".plot svg")).to_be_visible()
    expect(cell(page, 0, 0)).to_contain_text("gold: billing")
    page.get_by_label("Rows to show").select_option("Not as gold")
    expect(page.locator(ROWS)).to_have_count(6)
    box = cell(page, 0, 0).bounding_box()
    assert box["x"] + box["width"] <= 390
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_thousand_wide_rows_by_keyboard(visit, tmp_path):
    page = visit(viewport=(1280, 800))
    filler = ",".join(["Words that make a wide column of the input"] * 4)
    lines = ["a,b,c,d,name", *(f"{filler},Wizard {row}" for row in range(1, 1_001))]
    (file := tmp_path / "many.csv").write_text("\n".join(lines))
    page.locator("#rows-part input[type=file]").first.set_input_files(file)
    expect(page.locator("#rows-note")).to_contain_text("1,000 rows")
    page.keyboard.press("Control+Enter")
    finished(page, "1,000 of 1,000 valid")
    expect(page.locator(ROWS)).to_have_count(100)
    expect(cell(page, 0, 2)).to_be_in_viewport(ratio=1)
    page.get_by_label("Next page").press("Enter")
    expect(page.locator(".range")).to_have_text("101–200 of 1,000")
    page.get_by_label("Previous page").press("Enter")
    expect(page.locator(".range")).to_have_text("1–100 of 1,000")
    expect(page.get_by_label("Previous page")).to_be_focused()

    page.get_by_label("Search the results").fill("wizard 99")
    expect(page.locator(ROWS)).to_have_count(11)
    page.locator(".scroller thead button").last.focus()
    for key in ("Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".review h2")).to_have_text("Row 990")
    page.keyboard.press("Escape")
    expect(page.locator(ROWS).nth(1).locator("th")).to_be_focused()
    page.keyboard.press("Control+Enter")
    expect(page.locator(".stored summary")).to_contain_text("(2)")
