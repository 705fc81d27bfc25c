"""The console in a real browser. Screenshots go to PARTPOSE_SCREENSHOTS, if that names a folder."""

import json

import cv2
import numpy as np
import pytest
from selenium import webdriver

from partpose.api.access import digest
from partpose.client import Client
from partpose.services.formats.calibrations import to_native
from partpose.services.geometry.mesh import Mesh
from partpose.services.simulation.range_sensor import scan
from partpose.services.simulation.scenes import Item, Scene
from partpose.services.simulation.stereo_camera import StereoCamera, photograph, verged_rig
from tests.client.browser import Browser, chromium

MARKUP = "<img src=x onerror=alert(1)> & #100%"


@pytest.fixture(scope="module")
def driver():
    with chromium() as started:
        yield started


@pytest.fixture
def browser(driver):
    """Each test also fails on a script error, a breach of the page's policy, or a load from another host."""
    yield Browser(driver)
    log = [entry["message"] for entry in driver.get_log("browser") if entry["level"] == "SEVERE"]
    assert [message for message in log if "/v1/" not in message or "status of 4" not in message] == []
    loaded = driver.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert all(address.startswith(("http://127.0.0.1:", "blob:", "data:")) for address in loaded)


def test_a_part_is_uploaded_shown_and_found_under_a_name_that_stays_text(browser, server, plant):
    browser.open(server.url)
    browser.submit(file=plant.folder / "block.stl", name=MARKUP, database="console")
    assert "units" in browser.find(".problem").text
    browser.submit(units="mm")
    browser.find(".histogram rect")
    text = browser.reads("Drag to turn")
    assert MARKUP in text
    assert "76.0 × 44.0 × 42.0 mm" in text  # noqa: RUF001
    assert "Symmetry\nnone" in text
    canvas = browser.find("canvas")
    before = canvas.screenshot_as_png
    browser.shoot("part")
    webdriver.ActionChains(browser.driver).drag_and_drop_by_offset(canvas, 60, 20).perform()
    assert canvas.screenshot_as_png != before

    browser.find("nav a[href='#/recognise']").click()
    browser.reads("Find parts")
    browser.shoot("recognise")
    files = {"scan": plant.folder / "scan.png", "calibration": plant.folder / "camera.json"}
    browser.submit(**files, database="console", depth_scale=0.02)
    assert browser.overlay_width() == 1024
    text = browser.reads("Evidence")
    assert text.count(MARKUP) >= 2
    assert "Alpha" in text
    assert not browser.driver.find_elements("css selector", "main img:not(.overlay)")
    browser.shoot("found")

    browser.find("nav a[href='#/jobs']").click()
    assert f"console / {MARKUP}" in browser.reads("Outcome")
    browser.shoot("jobs")
    browser.find("tbody a").click()
    browser.reads("Evidence")
    browser.find("nav a[href='#/parts']").click()
    browser.reads("Add a part")
    browser.shoot("parts")


def test_when_nothing_is_found_the_rejected_candidates_say_why(browser, server, client, plant):
    larger = Mesh(plant.mesh.vertices * 1.25, plant.mesh.faces)
    depth, _ = scan(plant.range_sensor, Scene((Item("larger", larger, np.eye(4)),)).placed(plant.T_camera_base))
    job = client.recognise(depth, cell=plant.cell)
    browser.open(f"{server.url}/#/jobs/{job.id}")
    text = browser.reads("Best rejected candidates")
    assert "no_match" in text
    assert all(candidate.reason in text for candidate in job.result.rejected)
    browser.overlay_width()
    browser.shoot("rejected")


def test_a_pair_is_dropped_in(browser, server, plant):
    camera = StereoCamera(verged_rig(640, 480, 850, 80, 500))
    pair = photograph(camera, plant.scene, plant.T_camera_base)
    files = {
        name: plant.folder / file for name, file in (("left", "l.png"), ("right", "r.png"), ("calibration", "rig.json"))
    }
    cv2.imwrite(str(files["left"]), pair.left)
    cv2.imwrite(str(files["right"]), pair.right)
    files["calibration"].write_text(json.dumps(to_native(camera.rig)))
    browser.open(f"{server.url}/#/recognise")
    browser.find("input[value='Stereo pair']").click()
    browser.submit(**files, database=plant.database)
    assert browser.overlay_width() == 2048
    assert plant.part in browser.reads("Detections")
    browser.shoot("pair")


def test_the_console_asks_for_a_key_and_then_shows_everything(browser, start_server, plant):
    locked = start_server(admin_keys=digest("right-key"))
    with Client(locked.url, "right-key") as admin:
        admin.add_model("locked", "block", plant.folder / "block.stl", "mm")
        job = admin.recognise(plant.points, database="locked", units="mm")
    browser.open(f"{locked.url}/#/jobs/{job.id}")
    browser.submit(key="wrong-key")
    browser.find(".problem")
    browser.shoot("key")
    browser.submit(key="right-key")
    assert browser.overlay_width() >= 1024
    browser.find("#forget-key").click()
    assert "block" not in browser.reads("needs an API key")

    browser.open(f"{locked.url}/docs")
    assert "Authorize" in browser.reads("/v1/recognitions")
    browser.shoot("docs")
