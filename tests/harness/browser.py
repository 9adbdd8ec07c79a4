"""Headless Chromium, kept off the network."""
import os
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from harness.needs import need, need_module

_FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
          "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
          "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1360,1000"]


@contextmanager
def browser(folder: Path) -> Iterator[Any]:
    webdriver = need_module("selenium.webdriver")
    service = need_module("selenium.webdriver.chrome.service").Service(need("chromedriver"))
    options = webdriver.ChromeOptions()
    options.binary_location = need("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    for flag in [*_FLAGS, *as_root, f"--user-data-dir={folder}/chromium"]:
        options.add_argument(flag)
    driver = webdriver.Chrome(service=service, options=options)
    try:
        yield driver
    finally:
        driver.quit()
