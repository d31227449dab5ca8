"""The console in headless Chromium."""

import json
import os
import shutil
import subprocess

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select

from tests.service.harness import Server, save_models, two_labels, until

NAME = "<img src=x onerror=alert(1)> it's $(odd) #1?"
LABEL = "<script>alert(2)</script>"
KEY = "s3cret"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = save_models(tmp_path_factory.mktemp("models"))
    two_labels(LABEL, "b").save(folder / f"{NAME}.wm")
    with Server(folder, "--api-key", KEY) as running:
        yield running


@pytest.fixture(scope="module")
def browser(server):
    driver_path = shutil.which("chromedriver")
    assert driver_path, "install chromium and chromium-driver"
    options = webdriver.ChromeOptions()
    for flag in "--headless=new", "--no-sandbox", "--disable-background-networking", "--window-size=1280,800":
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as driver:
        driver.get(server.url.replace("//", f"//user:{KEY}@"))
        yield driver


def text(browser, identifier):
    return browser.find_element(By.ID, identifier).text


def choose(browser, name):
    until(lambda: text(browser, "name"), 30)
    browser.find_element(By.LINK_TEXT, name).click()
    until(lambda: text(browser, "name") == name, 30)


def predict(browser):
    browser.find_element(By.ID, "predict").click()
    return until(lambda: text(browser, "prediction"), 30)


def assert_curl_agrees(browser):
    environment = {**os.environ, "WIDEMARGIN_API_KEY": KEY}
    printed = subprocess.run(text(browser, "curl"), shell=True, check=True, capture_output=True, env=environment).stdout
    assert json.loads(printed) == json.loads(text(browser, "answer"))


def test_names_and_labels_stay_text(browser, server):
    choose(browser, NAME)
    browser.find_element(By.TAG_NAME, "textarea").clear()
    browser.find_element(By.TAG_NAME, "textarea").send_keys("[0]")
    assert predict(browser) == LABEL and LABEL in text(browser, "details")
    assert not browser.find_elements(By.CSS_SELECTOR, "img, main script")
    assert_curl_agrees(browser)
    loaded = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert loaded and all(address.startswith(server.url) for address in loaded)
    assert browser.get_log("browser") == []


def test_a_table_model_has_a_field_for_each_column(browser, tmp_path):
    choose(browser, "birds")
    Select(browser.find_element(By.TAG_NAME, "select")).select_by_visible_text("Dream")
    browser.find_element(By.CSS_SELECTOR, "#outputs input").click()
    assert predict(browser) == "Adelie" and "scores" in text(browser, "answer")
    assert_curl_agrees(browser)
    browser.save_screenshot(tmp_path / "console.png")


def test_an_error_is_shown(browser):
    choose(browser, "iris")
    browser.find_element(By.TAG_NAME, "textarea").send_keys(", [1]")
    assert predict(browser) == "400: row 1: expected 4 values, but got 1"
