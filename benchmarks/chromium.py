"""What the benchmarks in a browser share."""

import shutil

from playwright.sync_api import Browser, Playwright

WATCH_FREEZES = """
window.freezes = [0];
new PerformanceObserver(list => freezes.push(...list.getEntries().map(task => task.duration))).observe({ type: 'longtask' });
"""


def launch(playwright: Playwright) -> Browser:
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    return playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("chromium-browser"), args=flags)
