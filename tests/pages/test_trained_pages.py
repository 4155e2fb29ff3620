"""The pages of `explain` and `verify`, in a browser."""

import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tallyformer
from tests.trained.explain.models import MORE, drifting


@pytest.fixture(scope="module")
def explained():
    return tallyformer.explain(drifting(60), MORE, length=(0, 10))


@pytest.fixture(scope="module")
def verified():
    return tallyformer.verify(drifting(400), MORE, length=(0, 10**9))


def pasted(page):
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.locator("textarea").press("ControlOrMeta+V")
    return page.locator("textarea").input_value()


@pytest.mark.parametrize("width", [360, 1280])
def test_an_explanation_opens_with_what_the_model_does_and_why_it_fails(show, explained, width):
    page = show(explained, width)
    assert (
        page.inner_text(".verdict.no") == "It fails at length 60"
        and not page.locator(".yes").count()
    )
    does, fails = page.locator("section").all_inner_texts()[:2]
    assert 'counts #["<b>"] - #["&"]' in does and not page.locator("code b").count()
    assert (
        "Its boundary drifts" in fails
        and page.get_by_role("img", name="The boundary drifts").count()
    )
    assert page.locator(".part.unused h3").all_inner_texts() == ["Positions", "Block 0, MLP"]


def test_the_keyboard_copies_the_whole_of_a_failing_word(show, explained, verified):
    for result, word in ((explained, explained.verification), (verified, verified)):
        page = show(result, 390)
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        assert page.inner_text(":focus") == "Copied" and pasted(page) == word.counterexample
    assert "×200" in page.inner_text(".word")


def test_a_verification_has_its_lengths_in_its_headline(show, verified):
    headlines = {
        "Wrong at length 400, and proved right from length 0 to 399": verified,
        "Proved right on every word of length 2 to 30": tallyformer.verify(
            drifting(60), MORE, length=(2, 30)
        ),
    }
    for headline, result in headlines.items():
        assert show(result, 360).inner_text(".verdict") == headline


def test_several_verifications_share_a_plot_and_a_csv_file(show):
    result = tallyformer.verify([drifting(20), drifting(40)], MORE, length=(0, 99))
    assert show(result, 390).locator("svg .name").all_text_contents() == ["Model", "Model (2)"]
    rows = [line.split(",") for line in result.csv().splitlines()[1:]]
    assert next(row[:2] for row in rows if float(row[3] or 1) < 0) == ["Model", "20"]
    assert {row[0] for row in rows} == {"Model", "Model (2)"}


def test_a_plot_is_saved_as_a_picture_that_stands_alone_and_as_numbers(show, verified, tmp_path):
    page, saved = show(verified, color_scheme="dark"), []
    for name in ("Save as a figure", "Save as numbers"):
        with page.expect_download() as download:
            page.get_by_role("link", name=name).press("Enter")
        saved.append(Path(download.value.path()).read_text("utf-8"))
    assert saved[1] == verified.csv() and "worst found" in saved[0]
    page.set_content(saved[0])
    pixels = np.array(Image.open(io.BytesIO(page.locator("svg").screenshot())).convert("RGB"))
    assert (pixels.min(axis=2) > 200).mean() > 0.9 and (np.ptp(pixels, axis=2) > 100).any()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_plot_is_not_cut_and_stands_out_from_its_ground(show, verified, explained, scheme):
    for result in (verified, explained):
        page = show(result, 360, color_scheme=scheme)
        boxes = "x => x.map(y => y.getBoundingClientRect()).map(y => [y.left, y.right])"
        (left, right), *labels = page.locator("figure svg, svg text").evaluate_all(boxes)
        assert all(left - 1 <= start and end <= right for start, end in labels)
        ground, text = (
            int(re.search(r"\d+", page.eval_on_selector(x, "x => getComputedStyle(x).fill"))[0])
            for x in ("svg rect", "svg text")
        )
        assert abs(ground - text) > 150 and (ground < 50) == (scheme == "dark")


def test_in_print_nothing_scrolls_and_no_button_shows(show, explained):
    page = show(explained, 700)
    page.emulate_media(media="print")
    assert not page.locator("button").is_visible() and page.locator("figure svg").is_visible()
    assert page.locator(".scrolls").evaluate_all(
        "x => x.every(y => y.scrollWidth <= y.clientWidth)"
    )
