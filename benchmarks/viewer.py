"""The viewer in Chromium, on checkpoints of 48 shards."""

import statistics
import urllib.request

import hub
from chromium import WATCH_FREEZES, launch
from common import heading, row, scratch, serving
from playwright.sync_api import Page, sync_playwright

WATCH_ROWS = """
new MutationObserver(() => { if (document.querySelector('.virtual td a')) window.firstRows ??= performance.now(); })
    .observe(document, { childList: true, subtree: true });
"""

# From the event until the frame that shows its effect has been drawn.
UNTIL_DRAWN = """async () => {
    const started = performance.now();
    %s;
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - started;
}"""


def keystroke(page: Page, text: str) -> float:
    action = f"const box = document.querySelector('input[type=search]'); box.value = '{text}'; box.dispatchEvent(new Event('input', {{ bubbles: true }}))"
    return float(page.evaluate(UNTIL_DRAWN % action))


def sort(page: Page, column: int) -> float:
    return float(page.evaluate(UNTIL_DRAWN % f"document.querySelectorAll('.virtual th button')[{column}].click()"))


def visit(page: Page, url: str) -> list[float]:
    page.add_init_script(WATCH_FREEZES + WATCH_ROWS)
    page.goto(f"{url}&stored=yes")
    page.get_by_text("Headers took").wait_for(timeout=120_000)
    loading = page.evaluate("[firstRows, performance.now(), Math.max(...freezes)]")
    page.locator(".virtual").scroll_into_view_if_needed()
    words = "experts.17.w"
    keys = [keystroke(page, words[:length]) for length in [*range(1, len(words) + 1), 0]]
    return [*loading, max(keys), max(sort(page, column) for column in [0, 0, 1, 2, 3, 4, 5, 6])]


FIRST_PAGE = ["", "boot.js", "style.css", "source.css", "icon.svg", "shardlens-frontend.js", "shardlens-frontend_bg.wasm"]
WORKER = ["worker.js", "shardlens-worker.js", "shardlens-worker_bg.wasm"]


def compressed_size(url: str, names: list[str]) -> int:
    requests = [urllib.request.Request(url.split("?")[0] + name, headers={"Accept-Encoding": "br"}) for name in names]
    return sum(len(urllib.request.urlopen(request).read()) for request in requests)


with scratch() as folder, sync_playwright() as playwright:
    browser = launch(playwright)
    heading("tensors", "first rows", "all read", "longest freeze", "slowest keystroke", "slowest sort")
    for wanted in [140_000, 500_000]:
        count = hub.write_checkpoint(folder / str(wanted), wanted)
        with serving(str(folder / str(wanted))) as (url, _):
            visits = []
            for _ in range(3):
                with browser.new_context() as context:
                    visits.append(visit(context.new_page(), url))
            row(f"{count:,}", *(f"{statistics.median(times):.0f} ms" for times in zip(*visits)))
            page, worker = (compressed_size(url, names) / 1000 for names in (FIRST_PAGE, WORKER))
    print(f"\nWith Brotli, the first page is {page:.0f} kB, and the worker {worker:.0f} kB.")
