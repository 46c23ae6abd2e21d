"""Reading a report in Chromium."""

import io
import shutil

import pytest
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

_CUT_OFF = """() => [...document.querySelectorAll("body, h1, p, td, th, dd, img")]
    .filter(each => each.getBoundingClientRect().right > innerWidth
        || each.scrollWidth > each.clientWidth + 1)
    .map(each => each.outerHTML.slice(0, 100))"""
_CHART_SCALES = """() => Promise.all([...document.images].map(image =>
    image.decode().then(() => image.width / image.naturalWidth)))"""


def read_in_browser(path):
    """Returns its findings, once it has been seen to fit and to follow the theme, wide and narrow."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("needs chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        for width, theme in ((1280, "light"), (390, "dark")):
            page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=theme)
            page.goto(path.as_uri())
            assert page.evaluate(_CUT_OFF) == []
            assert min(page.evaluate(_CHART_SCALES)) > 0.45  # Below that, a chart's text is under 10 px.
            assert page.locator("dl").count() == page.locator("table").count()
            for picture in (page.screenshot(), page.locator("img").first.screenshot()):
                assert (imread(io.BytesIO(picture))[..., :3].mean() < 0.5) == (theme == "dark")
        return page.locator(".finding").all_inner_texts()
