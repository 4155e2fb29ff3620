"""The trace's page in Chromium, used as a student would."""

import pytest
from playwright.sync_api import expect

import tallyformer
from tests.trained.checkpoints import TOKENS, random_model

pytestmark = pytest.mark.filterwarnings("ignore::tallyformer.TallyformerWarning")

PHONE = 390
HOSTILE = "</script><script>window.ran=1</script><img/src=x/onerror=window.ran=1>"


def traced(source, word, **options):
    is_name = source.startswith("examples:")
    program = tallyformer.read_program(source) if is_name else tallyformer.parse(source)
    return tallyformer.trace(tallyformer.compile(program, **options), word)


def choose(page, name):
    page.locator("#values").get_by_role("button", name=name, exact=True).click()


def facts(page):
    return dict(
        zip(*(page.locator(f"#where {x}").all_inner_texts() for x in ("dt", "dd")), strict=True)
    )


def cells(page, name, below=0):
    """The first line of each cell of a row, or of the row so far below it."""
    script = """([name, below]) => {
        const headOf = (row) => row.querySelector("button") ?? row.firstChild;
        const all = [...document.querySelectorAll("#values tr")];
        const at = all.findIndex((row) => headOf(row).textContent === name);
        const cells = all[at + below].querySelectorAll("[aria-colindex]");
        return [...cells].map((cell) => cell.firstChild.textContent);
    }"""
    return page.evaluate(script, [name, below])


def test_a_definition_and_a_count_lead_to_their_heads_neurons_and_direction(show):
    trace = traced("examples:dyck1", "(()))(")
    page, place = show(trace), trace.model.directions["dipped"]
    assert "Reads stored" not in facts(page)  # `balanced` works `dipped` out again
    page.click('#program [data-name="dipped"]')
    assert place.neurons == ((0, 0), (1, 0), (1, 1))
    assert facts(page)["Neurons"] == "block 0, neuron 0; block 1, neurons 0, 1"
    assert facts(page)["Heads"] == "; ".join(f"block {b}, head {h}" for b, h in place.heads)
    assert facts(page)["Direction"] == f"layer {place.layer}, dimension {place.dimension}"
    assert page.inner_text("#stream .chosen").split() == [
        str(place.dimension),
        "dipped",
        *"0000011",
    ]
    assert page.locator(".box").count() == 6 and page.locator("#edges path").count() == 5

    choose(page, "closes")
    assert (
        facts(page)["Heads"] == "block 0, head 0"
        and "attention adds it" in facts(page)["Direction"]
    )
    assert page.locator("figure.chosen h3").all_inner_texts() == ["Block 0, head 0"]
    page.locator("#where").get_by_role("button", name="block 0, head 0").click()
    expect(page.locator("figure.chosen")).to_be_focused()


@pytest.mark.parametrize(
    ("source", "word", "options"),
    [
        ("examples:dyck1", "(())", {"faithful": True}),
        ("examples:dyck1", "", {"construction": "textbook", "bos": False}),
        ("examples:dyck1-lm", "(()", {"construction": "printed"}),
        ("examples:dyck1", "(())", {"construction": "smooth", "length": 16, "rotate": 1}),
        ("examples:dyck-tagging", "())", {}),
        ('alphabet "a" "b"\n#[prev(here) && "a"] > 0 && ("a" since "b") || odd', "abab", {}),
    ],
)
def test_every_row_of_every_kind_of_model_has_a_circuit(show, source, word, options):
    page = show(traced(source, word, **options), PHONE)
    page.check("#subformulas")
    script = """() => [...document.querySelectorAll("#values button")].map((button) => {
        button.click();
        return [button.textContent, document.querySelectorAll(".box.own, .box.user").length];
    })"""
    boxes = dict(page.evaluate(script))
    assert len(boxes) > 5 and all(boxes.values()), boxes
    assert "agrees with the program on every row" in page.inner_text("#marks")
    assert not any("no simple" in text for text in page.locator("figcaption").all_inner_texts())


def test_the_empty_prefix_and_a_forbidden_symbol(show):
    page = show(traced("examples:dyck1-lm", "())"))
    assert cells(page, "next end") == cells(page, "next end", below=1) == [*"TFTT"]
    assert cells(page, "what may follow", below=1)[:2] == ["{( end}", "{( )}"]
    assert "“)” at position 2 is the first symbol that the program forbids" in page.inner_text(
        "#marks"
    )
    expect(page.locator("#values .wrong")).to_have_attribute("aria-colindex", "5")
    choose(page, 'next ")"')
    assert (
        facts(page)["Direction"].startswith("the logits")
        and facts(page)["Heads"] == "block 0, head 0"
    )


def test_a_difference_in_a_bare_last_line_raises_the_alarm(show):
    model = tallyformer.compile(tallyformer.parse('#["a"] > #["b"]'))
    model.acceptor.transformer.unembedding.weight[model.acceptor.rule.accept] = 0
    page = show(tallyformer.trace(model, "ba" * 50 + "aa"))
    assert "first differs from the program at position 100, on (last line)" in page.inner_text(
        "#marks"
    )
    page.fill("#position", "0")
    expect(page.locator("#values .wrong")).to_have_count(0)
    page.click("#marks button")
    expect(page.locator("#values .wrong").first).to_be_in_viewport()


def is_uncovered(cell):
    return cell.evaluate(
        """(cell) => {
            const { left, right, top, bottom } = cell.getBoundingClientRect();
            const corners = [[left + 2, top + 2], [right - 4, bottom - 2]];
            return corners.every((corner) => cell.contains(document.elementFromPoint(...corner)));
        }"""
    )


def test_a_wrong_count_and_a_word_past_the_length_are_pointed_out(show):
    trace = traced("examples:dyck1", ")" + "(" * 1500, construction="smooth", dtype="bfloat16")
    page = show(trace)
    position, name = trace.disagreements[0]
    assert name in ("opens", "closes") and "agrees" not in page.inner_text("#marks")
    assert f"differs from the program at position {position}, on {name}" in page.inner_text(
        "#marks"
    )
    assert "Warning: the word is past the 64 symbols built and tested" in page.inner_text("#marks")
    page.click("#marks button")
    assert is_uncovered(page.locator("#values .wrong").first)


def test_a_circuit_has_the_neurons_that_clear_its_dimensions(show):
    trace = traced("examples:shuffle-dyck", "([)]")
    page = show(trace)
    page.click('#program [data-name="dipped"]')
    assert (0, 4) in trace.model.directions["dipped"].neurons
    assert "4" in facts(page)["Neurons"].split(";")[0].replace(",", " ").split()
    assert "cleared first by block 0, neuron 4" in page.inner_text("#drawing")


@pytest.mark.parametrize(
    ("name", "size"), [("x5", (1366, 768)), ("x13", (1366, 768)), ("x8", (PHONE, 600))]
)
def test_show_it_brings_the_red_cell_into_view(show, name, size):
    lines = "\n".join(f'x{k} = #["a"] > {k + 40}' for k in range(14))
    model = tallyformer.compile(tallyformer.parse(lines), faithful=True)
    place = model.directions[name]
    block = model.acceptor.transformer.blocks[place.layer - 1]
    block.feed_forward.down.weight[place.dimension] = 0
    page = show(tallyformer.trace(model, "a" * 70), *size)
    for _ in range(2):
        page.click("#marks button")
        assert is_uncovered(page.locator("#values .chosen + tr .wrong").first)
        page.locator("#values").evaluate("(box) => box.scrollTo(0, 0)")


def test_rows_below_the_edge_are_announced_until_they_are_reached(show):
    page = show(traced("\n".join(f'x{k} = #["a"] > {k}' for k in range(14)), "aaaa"), 1366, 768)
    cue, rows = page.locator("#values + .below"), page.locator("#values tbody tr")
    page.locator("#values").evaluate("(box) => box.scrollIntoView()")
    hidden = sum(not is_uncovered(row.locator("th")) for row in rows.all())
    assert hidden > 1 and is_uncovered(cue)
    expect(cue).to_have_text(f"↓ {hidden} more rows below")
    cue.click()
    expect(cue).not_to_have_text(f"↓ {hidden} more rows below")
    page.locator("#values").evaluate("(box) => box.scrollBy(0, 5000)")
    expect(cue).to_be_hidden()


@pytest.mark.parametrize("position", ["700", "1000"])
def test_a_long_number_stands_whole_under_its_column(show, position):
    page = show(traced("examples:tomita4", "0110" * 251))
    page.fill("#position", position)
    picture = page.locator("figure svg").first
    frame, square = picture.bounding_box(), picture.locator("image").bounding_box()
    label = picture.get_by_text(position, exact=True).bounding_box()
    column = (label["x"] + label["width"] / 2 - square["x"]) / (square["width"] / 17)
    assert 16.3 < column < 16.7 and label["x"] + label["width"] <= frame["x"] + frame["width"]


def test_after_back_the_controls_and_the_tables_agree(show):
    page = show(traced("examples:dyck1", "(())" * 5))
    page.fill("#position", "15")
    page.uncheck("#subformulas")
    page.goto("data:text/html,elsewhere")
    page.go_back()
    page.wait_for_timeout(200)  # a browser restores controls after the page has loaded
    marked = str(int(page.locator("#values .here").get_attribute("aria-colindex")) - 3)
    assert page.input_value("#position") == page.input_value("#cursor") == marked
    assert page.is_checked("#subformulas") == (page.locator("#values tr.part").count() > 2)


def test_a_large_set_of_symbols_opens(show):
    text = 'alphabet "a".."z"\nnext x in symbols = !x\nnext end = false'
    model = tallyformer.compile(tallyformer.parse(text))
    model.acceptor.transformer.unembedding.weight[model.alphabet.index["z"]] = 0
    page = show(tallyformer.trace(model, "b"), PHONE)
    page.get_by_role("button", name="{24 symbols}").press("Enter")
    members = page.locator("#set dd").all_inner_texts()
    assert members[:3] == ["{z}", "{}", "{" + " ".join("acdefghijklmnopqrstuvwxyz") + "}"]
    expect(page.get_by_role("dialog", name="What may follow position 0")).to_be_in_viewport()
    page.get_by_role("button", name="Close").click()
    expect(page.locator("#set")).to_be_hidden()

    page = show(tallyformer.trace(tallyformer.Model(model.acceptor), "b"))
    page.get_by_role("button", name="{24 tokens}").click()
    assert page.inner_text("#set dd") == "{" + " ".join("acdefghijklmnopqrstuvwxy") + "}"


def test_a_long_word_scrolls_and_its_numbers_are_whole(show):
    page = show(traced('big = 15*#["a"]\nshare = %["b"]\nbig > 0 && share > 0', "ab" * 1000))
    assert page.locator("td").count() < 1000 and "positions up to 1999" in page.inner_text(
        "#values-range"
    )
    # Not the wheel: headless Chromium sometimes holds one turn back until the next one comes.
    expect(page.locator("#values")).to_have_css("overflow-x", "auto")
    page.locator("#values").evaluate("(box) => box.scrollBy(5000, 0)")
    expect(page.locator("#values-range")).not_to_contain_text("Showing ε")
    shown = cells(page, "position")
    assert cells(page, "big") == [str(15 * (int(k) // 2 + 1)) for k in shown]
    choose(page, "big")
    assert cells(page, "position")[5] in shown
    page.fill("#position", "1994")
    expect(page.locator("#values .here")).to_be_in_viewport()
    assert "14970" in cells(page, "big") and "997/1995" in cells(page, "share")
    assert "big = 14970" in page.inner_text("#legend")
    assert page.evaluate(
        "[...document.querySelectorAll('th, td')].every((x) => x.scrollWidth <= x.clientWidth)"
    )


def test_heads_that_look_one_and_two_back_are_told_apart(show):
    page = show(traced("examples:tomita4", "0110" * 250))
    page.fill("#position", "700")
    first, second = (page.locator("figure").nth(k) for k in range(2))
    for figure, back in ((first, 1), (second, 2)):
        expected = f"Looks {back} back", f"100% to position {700 - back}", "largest of 11 × 11"
        assert all(
            text in figure.inner_text() for text in (*expected, "position that looks", "700: 0")
        )
    assert len({each.locator("image").first.get_attribute("href") for each in (first, second)}) == 2


def test_the_keyboard_alone_and_a_screen_readers_names(show):
    page = show(traced("examples:dyck1", "(())" * 5), PHONE)
    for selector in (
        '#program [data-name="opens"]',
        '#values [data-name="dipped"]',
        "#legend button",
        "#layers button",
    ):
        button = page.locator(selector).first
        button.press("Enter")
        expect(button).to_be_focused()
        expect(button).to_have_attribute("aria-pressed", "true")
    page.locator("#where button").last.press("Enter")
    expect(page.locator("#circuit-title")).to_be_focused()
    page.get_by_role("slider", name="position").press("End")
    expect(page.get_by_role("spinbutton", name="Position")).to_have_value("19")
    for role in ("button", "img", "slider", "spinbutton", "checkbox", "region"):
        assert f"- {role}\n" not in page.locator("body").aria_snapshot().replace(":\n", "\n")


def test_on_a_phone_a_finger_on_the_plot_scrolls_and_a_tap_moves(show):
    page = show(traced("examples:dyck1", "(())" * 10), PHONE, has_touch=True)
    before, touch = (
        page.input_value("#position"),
        {"pointerType": "touch", "buttons": 1, "clientX": 300},
    )
    for event in ("pointerdown", "pointermove"):
        page.dispatch_event("#plot", event, touch)
    assert page.input_value("#position") == before
    page.tap("#plot")
    assert page.input_value("#position") != before
    first, second = (each.bounding_box() for each in page.locator(".verdict").all())
    assert first["x"] + first["width"] <= second["x"] or first["y"] + first["height"] <= second["y"]


def test_an_imported_model_shows_its_logits_stream_and_heads(show, tmp_path):
    random_model(tmp_path / "model", "Llama")
    reading = {"tokens": TOKENS, "readout": "verdict", "accept": "a", "reject": "b"}
    trace = tallyformer.trace(tallyformer.load(tmp_path / "model", **reading), "abba")
    page = show(trace, PHONE)
    assert cells(page, "symbol") == ["ε", *"abba", "<sep>"]
    expect(page.locator("#values .here")).to_have_text("<sep>")
    expect(page.locator("#values .here")).to_be_in_viewport()
    assert cells(page, "logit accept") == [f"{x:.3g}" for x in trace.logits[:, 0]]
    assert page.locator("figure").count() == page.locator("#stream tbody tr").count() == 8


def test_symbols_stay_text_in_the_dark(show):
    page = show(traced(f'x = #["{HOSTILE}"] > 0', [HOSTILE, "<b>"]), PHONE, color_scheme="dark")
    assert page.evaluate("window.ran") is None
    assert cells(page, "symbol") == ["ε", HOSTILE, "<b>"] and HOSTILE in page.text_content(
        "#program"
    )
    red = "parseInt(getComputedStyle(document.body).{}.slice(4))"
    assert page.evaluate(red.format("color")) - page.evaluate(red.format("backgroundColor")) > 180


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_opens_where_the_outcome_was_settled_and_the_table_shows_that(show, width):
    page = show(tallyformer.trace("examples:dyck1", "()" * 12 + ")" + "()" * 9), width)
    assert page.input_value("#position") == "24"
    cell, box = (page.locator(x).bounding_box() for x in ("#values .here", "#values"))
    assert box["x"] < cell["x"] <= box["x"] + box["width"] - cell["width"]


def test_a_model_s_first_error_against_a_language_is_marked(show, cli, tmp_path):
    tallyformer.compile("examples:dyck1-lm").save(tmp_path / "m")
    shallow = tallyformer.express(r"regex:(\((\(\))*\))*", next=True).program
    page = show(tallyformer.trace(tmp_path / "m", "()(())", against=shallow), 390)
    assert (
        'after 4 symbols (position 3 in a trace) the model wrongly allows "("'
        in page.inner_text("#marks")
    )
    assert page.input_value("#position") == "3" and page.locator("#values td.wrong").count() == 1
    status, out, _ = cli("trace", "m", "()()", "--against", "examples:dyck1-lm")
    assert status == 0 and "it makes no error on this word" in out


def test_in_print_the_arrows_meet_their_boxes_and_the_plot_and_the_table_are_whole(show):
    page = show(tallyformer.trace("examples:dyck1", "(()(()))" * 3), 1400)
    page.evaluate("""() => matchMedia("print").addEventListener("change", ({ matches }) => {
        const box = (x) => x.getBoundingClientRect();
        const all = (x) => [...document.querySelectorAll(x)].map(box);
        if (matches) window.printed = {
            width: document.body.clientWidth,
            right: Math.max(...all("#plot polyline, #values table").map((x) => x.right)),
            met: all("#edges polygon").map((tip) => all(".box").some(
                (x) => Math.abs(x.top - tip.bottom) < 1
                    && x.left < tip.right && tip.left < x.right)),
        };
    })""")
    page.pdf(format="A4")
    printed = page.evaluate("printed")
    assert printed["right"] <= printed["width"] < 900 and printed["met"] and all(printed["met"])


def test_the_plot_is_saved_as_a_figure_and_as_numbers(show):
    page, saved = show(tallyformer.trace("examples:dyck1", "(()")), []
    for name in ("a figure", "numbers"):
        with page.expect_download() as download:
            page.get_by_role("link", name=name).press("Enter")
        saved.append(download.value.path().read_text("utf-8"))
    assert 'fill="none"' in saved[0] and "var(" not in saved[0] and "━ opens" in saved[0]
    assert saved[1].splitlines()[::4] == ['length,symbol,"opens","closes"', '3,")",2,1']
