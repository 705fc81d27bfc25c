"""The console in a real browser. Screenshots go to PARTPOSE_SCREENSHOTS, if that names a folder."""

import json
import re

import cv2
import numpy as np
from selenium import webdriver

from partpose.api.access import digest
from partpose.client import Client
from partpose.services.formats.calibrations import to_native
from partpose.services.geometry.mesh import Mesh
from partpose.services.simulation.range_sensor import scan
from partpose.services.simulation.scenes import Item, Scene
from partpose.services.simulation.stereo_camera import StereoCamera, photograph, verged_rig

MARKUP = "<img src=x onerror=alert(1)> & #100%"


def test_a_browser_must_check_its_copy_of_the_console(server):
    assert {server.http.get(page).headers["Cache-Control"] for page in ("/", "/console/dom.js")} == {"no-cache"}


def test_a_part_is_uploaded_shown_and_found_under_a_name_that_stays_text(browser, server, plant):
    browser.open(server.url)
    browser.submit("Upload and learn", file=plant.folder / "block.stl", name=MARKUP, database="console")
    assert "units" in browser.find(".problem").text
    browser.submit("Upload and learn", units="mm")
    browser.press("Learned distributions")
    browser.find(".histogram rect")
    browser.press("Wireframe, for stereo pairs")
    text = browser.reads("stored views")
    assert MARKUP in text
    assert "76.0 × 44.0 × 42.0 mm" in text  # noqa: RUF001
    assert "Symmetry\nnone" in text
    browser.shoot("part")
    for canvas in (browser.find("canvas.wireframe"), browser.drawn()):
        browser.run("args[0].scrollIntoView()", canvas)
        before = canvas.screenshot_as_png
        webdriver.ActionChains(browser.driver, 0).drag_and_drop_by_offset(canvas, 60, 20).perform()
        browser.wait(lambda: canvas.screenshot_as_png != before)  # noqa: B023

    browser.find("nav a[href='#/recognise']").click()
    browser.reads("Stored sensor")
    browser.shoot("recognise")
    files = {"scan": plant.folder / "scan.png", "calibration": plant.folder / "camera.json"}
    browser.submit("Find parts", **files, database="console", depth_scale=0.02)
    assert browser.overlay_width() == 1024
    text = browser.reads("Evidence")
    assert text.count(MARKUP) >= 2
    assert browser.all(".evidence li")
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
    assert job.result.rejected and all(candidate.reason in text for candidate in job.result.rejected)
    browser.overlay_width()
    browser.press("In 3-D")
    browser.reads("alone, in the scan")
    assert browser.pixels([255, 115, 129]) > 100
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
    browser.submit("Find parts", **files, database=plant.database)
    assert browser.overlay_width() == 2048
    assert plant.part in browser.reads("Detections")
    browser.shoot("pair")


def test_keys_are_asked_for_and_a_cell_s_key_is_offered_no_changes(browser, start_server, plant):
    locked = start_server(admin_keys=digest("right-key"), cell_keys=digest("cell-key"))
    with Client(locked.url, "right-key") as admin:
        admin.add_model("locked", "block", plant.folder / "block.stl", "mm")
        admin.set_sensor("locked", units="mm")
        admin.set_cell("locked", database="locked", sensor="locked")
        job = admin.recognise(plant.points, cell="locked")
    browser.open(f"{locked.url}/#/jobs/{job.id}")
    browser.submit("Continue", key="wrong-key")
    browser.reads("does not know that key")
    browser.shoot("key")
    browser.submit("Continue", key="right-key")
    assert browser.overlay_width() >= 1024

    browser.press("Sensors")
    browser.fill(name="typed before")
    browser.run("sessionStorage.setItem('partpose-key', 'revoked-key')")
    browser.press("Add")
    assert not re.search("header|Bearer|typed before", browser.reads("needs an API key"))
    browser.submit("Continue", key="right-key")
    browser.reads("Sensors / typed before")

    browser.press("Forget key")
    assert "typed before" not in browser.reads("needs an API key")
    browser.submit("Continue", key="cell-key")
    pages = {
        "parts": "Revision",
        "parts/locked/block": "Diameter",
        "sensors/locked": "Working distance",
        "cells": "Gripper",
        "cells/locked": "With one, the cell gives no picks",
        f"jobs/{job.id}": "Sent and searched",
    }
    for page, words in pages.items():
        browser.run("location.hash = args[0]", f"#/{page}")
        assert not re.search(r"\b(Upload|Delete|Save|Add|Propose|Mark|Run it)\b", browser.reads(words))
        assert not browser.all(".problem")

    browser.open(f"{locked.url}/docs")
    assert "Authorize" in browser.reads("/v1/recognitions")
    browser.shoot("docs")
