"""Headless Chromium, as a user of the console."""

import os
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

SUBMIT = "form button[type=submit]"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1400,1100"
)


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url):
        self.driver.get("about:blank")
        self.driver.get(url)

    def find(self, selector):
        return self.wait(lambda: self.driver.find_elements("css selector", selector))[0]

    def wait(self, condition):
        return WebDriverWait(self.driver, 120, 0.05).until(lambda _: condition())

    def reads(self, words):
        """The page's text, once it holds the words."""
        text = lambda: self.driver.execute_script("return document.body.innerText")  # noqa: E731
        self.wait(lambda: words in text())
        return text()

    def fill(self, **fields):
        for name, value in fields.items():
            control = self.find(f"form [name={name}]")
            if control.tag_name == "select":
                Select(control).select_by_value(value)
            else:
                control.clear()
                control.send_keys(str(value))

    def submit(self, **fields):
        self.fill(**fields)
        self.find(SUBMIT).click()

    def overlay_width(self):
        return self.wait(lambda: self.find("img.overlay").get_property("naturalWidth"))

    def shoot(self, name):
        if folder := os.environ.get("PARTPOSE_SCREENSHOTS"):
            self.driver.save_screenshot(Path(folder, f"{name}.png"))


def chromium():
    """Its driver, which is a context manager."""
    program, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not chromedriver:
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(chromedriver))
