import tallyformer


def test_the_page_has_the_failures_and_a_named_curve_for_each_kind(show):
    def careless(word):
        return word.count("1") + (len(word) > 30) > word.count("0")

    result = tallyformer.audit(careless, "examples:majority", length=(0, 60), count=600)
    page = show(result, 390)
    assert page.locator("ol code").first.inner_text() == "".join(result.counterexample)
    assert page.get_by_role("img", name="Accuracy by length").count() == len(result.by_kind) + 1
    assert page.locator("figure").first.locator(".failure").count() == 1 + sum(
        (s.members.wrong > 0) + (s.others.wrong > 0) for s in result.by_length
    )
    page.locator("summary").first.press("Enter")
    assert page.get_by_role("region", name="The curve for short").is_visible()


def test_symbols_stay_text_and_probes_are_listed(show):
    program = tallyformer.parse('alphabet "<b>" "&"\nbold = #["<b>"] > 1')
    model = tallyformer.compile(tallyformer.parse('alphabet "<b>" "&"\n#["<b>"] > 2'))
    page = show(tallyformer.audit(model, program, length=(0, 20), count=200, probes=True))
    assert (
        page.inner_text(".verdict") == "Differs on the word “<b> <b>”"
        and not page.locator("b").count()
    )
    assert "balanced accuracy" in page.get_by_role("region", name="Probes").inner_text()


def test_a_failure_is_shown_up_to_its_fault_with_its_length_and_position(show):
    model = tallyformer.compile("examples:dyck1-lm")
    shallow = tallyformer.express(r"regex:(\((\(\))*\))*", next=True).program
    page = show(tallyformer.audit(model, shallow, length=(0, 20), count=200))
    assert page.inner_text(".verdict") == "Differs on the word “((”"
    assert page.locator("ol code").first.inner_text() == "(("
    assert "after 2 symbols (position 1 in a trace)" in page.locator("ol li").first.inner_text()
    assert "The first length at which it was wrong is 2." in page.inner_text("main")


def test_members_and_other_words_have_their_own_curves_and_columns(show):
    page = show(tallyformer.audit(lambda w: False, "examples:anbncn", length=(0, 99), count=999))
    rows = page.get_by_role("region", name="Accuracy by length").locator("tbody tr")
    assert {row.locator("td").nth(4).inner_text() for row in rows.all()} == {"50%"}
    plot = page.locator("figure svg").first
    assert plot.locator(".name").all_text_contents() == ["members", "other words"]
    assert "Lowest on members" in plot.get_attribute("aria-label")


def test_several_models_have_short_names_and_unlike_curves_and_the_best_is_named(show, tmp_path):
    folders = [tmp_path / ("experiments-" * 6) / f"to-{k}" / "last.crasp" for k in range(3, 11)]
    for most, path in enumerate(folders, 3):
        path.parent.mkdir(parents=True)
        path.write_text(f'alphabet "a" "b"\n#["a"] <= {most}')
    result = tallyformer.audit(folders, "regex:[ab]*", bins=(5, 10, 20), count=300)
    page, names = show(result, 390), [f"to-{k}" for k in range(3, 11)]
    assert page.inner_text(".verdict") == "8 of the 8 models are wrong on some word"
    assert "The best is to-10: first wrong at length 11" in page.inner_text("main")
    assert page.locator("svg .name").all_text_contents() == names
    assert page.locator("tbody th").all_inner_texts() == names
    looks = "x => x.map(y => getComputedStyle(y).stroke + getComputedStyle(y).strokeDasharray)"
    assert len(set(page.locator("polyline").evaluate_all(looks))) == 8


def test_a_long_name_leaves_room_for_the_numbers_on_a_phone(show):
    models = ["regex:a*b*", "regex:" + "|".join(f"a{{{k}}}b*" for k in range(20))]
    page = show(tallyformer.audit(models, "regex:a*b*", bins=(5, 30), count=300), 390)
    assert page.inner_text(".verdict") == "1 of the 2 models is wrong on some word"
    cell = page.locator("tbody td").first.bounding_box()
    assert cell["x"] + cell["width"] < 390 * 0.7


def test_of_equally_short_failures_the_one_with_the_fewest_runs_is_first():
    result = tallyformer.audit(
        lambda word: word in ("abab", "bbba"), "regex:c", length=4, alphabet="ab"
    )
    assert ["".join(each.word) for each in result.failures] == ["bbba", "abab"]
