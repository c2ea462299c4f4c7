"""The torch.compile report in headless Chromium."""

import json

import pytest
from browser import expect
from harness import mip
from torch_logs import artifact, compiled, every_kind, record, save, shared_log


@pytest.fixture
def report(open_page, tmp_path):
    def make(log, *flags):
        mip("compile", log, *flags, "-o", tmp_path / "report.html")
        return open_page(tmp_path / "report.html")

    return make


def go(page, route):
    page.evaluate("hash => { history.replaceState(null, '', hash); route(); }", f"#{route}")


def test_the_trie_has_every_compile_in_the_colour_of_its_status(report):
    page = report(shared_log("graph_break"))
    expect(page.locator(".verdict")).to_contain_text("2 graph breaks, 1 failure")
    page.get_by_role("link", name="Stacks").click()
    expect(page.locator(".trie a.id").first).to_be_visible()
    ids = page.locator(".trie a.id").evaluate_all(
        "ids => ids.map(id => [id.textContent, id.classList[1], getComputedStyle(id).color])"
    )
    assert sorted(id[:2] for id in ids) == [
        ["[0/0]", "break"],
        ["[1/0]", "break"],
        ["[2/0]", "ok"],
        ["[3/0]", "error"],
    ]
    assert len({id[2] for id in ids}) == 3


def test_a_compile_s_page_leads_to_its_highlighted_artifacts(report):
    page = report(shared_log("graph_break"))
    page.locator("#table-compiles").get_by_role("link", name="[0/0]").click()
    view = page.locator("#view")
    for text in ("467 ms", 'print("halfway")', "Restart", "L['x']", "bytecode_tracing"):
        expect(view).to_contain_text(text)
    page.get_by_text("All guards, as a tree").click()
    expect(view).to_contain_text("TENSOR_MATCH")
    page.get_by_role("link", name="dynamo_output_graph").click()
    expect(view.locator(".listing .word").first).to_have_text("class")
    expect(view.locator(".listing .comment").first).to_contain_text("graph_break.py")
    page.go_back()
    expect(view.locator("h2")).to_contain_text("step")


def test_search_finds_text_in_any_artifact_and_opens_it_there(report, tmp_path):
    long_text = "filler\n" * 9000 + "a Needle(*) here"
    log = compiled(inside=artifact("novel_artifact", long_text) + record("novel_kind", {"note": "needle(*)"}))
    page = report(save(tmp_path / "a.log", log))
    page.locator("#search").fill("needle(*)")
    page.locator("#search").press("Enter")
    expect(page.locator("#view td:nth-child(2)")).to_have_text(["novel_artifact", "novel_kind"])
    page.get_by_role("link", name="novel_artifact").click()
    expect(page.locator(".listing mark")).to_have_text("Needle(*)")
    expect(page.locator(".listing mark")).to_be_in_viewport()


def test_a_restart_s_cause_is_listed_once_with_its_compiles(report):
    page = report(shared_log("comp_metrics"))
    page.get_by_role("link", name="Failures and restarts").click()
    expect(page.locator(".card", has_text="Restart").locator("a.id")).to_have_text(["[0/0]", "[1/0]"])


def test_provenance_leads_from_a_graph_s_node_to_its_kernel(report):
    page = report(shared_log("rank0_collectives"))
    page.locator("#table-compiles").get_by_role("link", name="[0/0]").click()
    expect(page.locator("tr", has_text="wait_tensor").locator(".number")).to_have_text(["3", "3"])
    page.get_by_role("link", name="from graph to generated code").click()
    pre, post, generated = (page.locator(".panes .listing").nth(i) for i in range(3))
    pre.locator(".node", has_text="rs_out_repeated: ").click()
    expect(post.locator(".lit")).to_contain_text("aten.repeat")
    expect(generated.locator(".lit").first).to_contain_text("cpp_fused_add_repeat_1 = async_compile")
    expect(generated.locator(".lit").last).to_contain_text("cpp_fused_add_repeat_1(")
    generated.locator(".lit").last.click()
    expect(pre.locator(".lit")).to_contain_text(["rs_out_repeated: ", "add: "])


def test_the_events_can_be_saved_as_a_chrome_trace(report):
    page = report(shared_log("graph_break"))
    go(page, "compiles")
    with page.expect_download() as download:
        page.get_by_role("button", name="Chrome trace").click()
    assert len(json.loads(download.value.path().read_text())) == 78


@pytest.mark.parametrize("flags", [[], ["--redact"]], ids=["whole", "redacted"])
def test_names_from_a_log_stay_text_in_every_view(report, tmp_path, flags):
    markup = "</script><!--<img src=x onerror=document.title=1><script>document.title=1</script>"
    log = every_kind(markup) + record("link", {"name": "run", "url": "javascript:document.title=1"})
    page = report(save(tmp_path / "a.log", log), *flags)
    groups, entries = page.evaluate("[groups.length, entries.length]")
    routes = ["", "stacks", "compiles", "failures", "export", "search/onerror"]
    routes += [f"compile/{number}" for number in range(groups)] + [
        f"artifact/{number}" for number in range(entries)
    ]
    if not flags:
        routes.append(
            f"provenance/{page.evaluate('groups.findIndex(group => provenanceSets(group).length)')}/0"
        )
    shown = 0
    for route in routes:
        go(page, route)
        text, intruders = page.evaluate("""async () => {
            for (const details of document.querySelectorAll("details")) details.open = true;
            await new Promise(done => setTimeout(done));
            const intruders = document.querySelectorAll("img, a[href^=java]");
            return [document.querySelector("main").innerText, intruders.length];
        }""")
        assert "cannot be shown" not in text, route
        assert intruders == 0, route
        shown += markup in text
    assert page.title() == "torch.compile report"
    assert shown == 0 if flags else shown > len(routes) / 2
