import os
import shutil
import signal
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("HF_HUB_OFFLINE", "1")

# A shell starts a background job with SIGINT ignored, and Python then leaves it so.
signal.signal(signal.SIGINT, signal.default_int_handler)

FLARE_LANGUAGES = ["majority", "first", "repeat-01", "even-pairs", "dyck-2-3"]


@pytest.fixture(params=FLARE_LANGUAGES)
def flare(request):
    """The folder of one FLaRe language (Butoi et al., ICLR 2025), named like its example."""
    folder = Path(__file__).parents[2] / "shared" / "flare" / request.param
    if not folder.is_dir():
        pytest.skip("the FLaRe data is not beside the checkout")
    return folder


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """Run the command in an empty folder; gives its exit status, output and error output."""
    from tallyformer.cli.app import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capfd.readouterr()
        monkeypatch.setattr("sys.argv", ["tallyformer", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code or 0, *capfd.readouterr())

    return run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's page. It must raise no error, fetch nothing, and fit the screen's width."""
    problems, pages = [], []

    def open_page(result, width=1280, height=800, **options):
        (tmp_path / "page.html").write_text(result.html(), encoding="utf-8")
        size = {"width": width, "height": height}
        page = browser.new_page(offline=True, viewport=size, **options)
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request",
            lambda x: (
                x.url.startswith("data:") or x.url.endswith("page.html") or problems.append(x)
            ),
        )
        page.goto((tmp_path / "page.html").as_uri())
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.close()
    assert not problems
