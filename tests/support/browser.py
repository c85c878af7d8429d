import contextlib
import io
import shutil

import numpy as np
import pytest


@contextlib.contextmanager
def opened():
    """A real browser page that may reach nothing but loopback and files. It collects errors in `page.errors`."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.errors, page.outside = [], []

        def gate(route):
            if route.request.url.startswith(("file:", "http://127.0.0.1:")):
                route.continue_()
            else:
                page.outside.append(route.request.url)
                route.abort()

        page.route("**/*", gate)
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        yield page
        browser.close()


def misprinted(page):
    """The words of the printed PDF that lie over another, or beyond the paper's edge."""
    import pdfplumber

    found = []
    with pdfplumber.open(io.BytesIO(page.pdf(format="A4"))) as printed:
        for sheet in printed.pages:
            words = sheet.extract_words(use_text_flow=True)
            boxes = np.array([[word[key] for key in ("x0", "top", "x1", "bottom")] for word in words]).reshape(-1, 4)
            starts, ends = boxes[:, :2], boxes[:, 2:]
            shared = (np.minimum(ends[:, None], ends) - np.maximum(starts[:, None], starts)).clip(0).prod(axis=2)
            is_covered = np.triu(shared > 0.3 * (ends - starts).prod(axis=1), 1).any(axis=1)
            is_off = (starts[:, 0] < 0) | (ends[:, 0] > float(sheet.width))
            found += [(sheet.page_number, words[k]["text"]) for k in np.flatnonzero(is_covered | is_off)]
    return found
