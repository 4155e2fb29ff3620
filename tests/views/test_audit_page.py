import tallyformer


def test_the_page_has_the_failures_and_a_named_curve_for_each_kind(show):
    def careless(word):
        return word.count("1") + (len(word) > 30) > word.count("0")

    result = tallyformer.audit(careless, "examples:majority", length=(0, 60), count=600)
    page = show(result, 390)
    assert page.locator("ol code").first.inner_text() == "".join(result.counterexample)
    assert page.get_by_role("img", name="Accuracy by length").count() == len(result.by_kind) + 1
    assert page.locator("figure").first.locator("path").count() == sum(
        score.wrong > 0 for score in result.curves if score.kind is None
    )
    page.locator("summary").first.press("Enter")
    assert page.get_by_role("region", name="The curve for all kinds").is_visible()


def test_symbols_stay_text_and_probes_are_listed(show):
    program = tallyformer.parse('alphabet "<b>" "&"\nbold = #["<b>"] > 1')
    model = tallyformer.compile(tallyformer.parse('alphabet "<b>" "&"\n#["<b>"] > 2'))
    page = show(tallyformer.audit(model, program, length=(0, 20), count=200, probes=True))
    assert page.inner_text(".verdict") == "differs: <b> <b>" and not page.locator("b").count()
    assert "balanced accuracy" in page.get_by_role("region", name="Probes").inner_text()
