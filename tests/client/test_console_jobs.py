"""The console's Recognise form, its list of jobs and a job's page, in a real browser."""

from datetime import date, timedelta
from typing import get_args

import numpy as np
import pytest

from partpose.api.replies import Kind
from partpose.services.cell.pose_formats import write_pose
from partpose.services.geometry.poses import invert, pose, turn

TOOL, RED, AMBER, VIOLET, GREY = [96, 160, 255], [255, 115, 129], [255, 190, 40], [226, 128, 255], [150, 158, 172]
# The page is given this result in place of the job's own.
OTHER_RESULT = """
const [real, id, result] = [fetch, ...args];
window.fetch = async (address, options) => {
  const reply = await real(address, options);
  return address === `v1/jobs/${id}` ? Response.json({ ...(await reply.json()), result }) : reply;
};
location.hash = `#/jobs/${id}`;
"""


def shown_job(browser, server):
    """The job whose page is open, and its settings."""
    browser.reads("Sent and searched")
    address = f"/v1/jobs/{browser.driver.current_url.rpartition('/')[2]}"
    return server.http.get(address).json(), server.http.get(f"{address}/inputs").json()["settings"]


def test_nothing_that_belongs_to_one_scan_is_sent_with_the_next(browser, server, client, plant):
    T_base_flange = pose(translation=(300, -100, 600)) @ turn(np.array([2.2, 2.2, 0]))
    mount = {"T_flange_camera": invert(plant.T_camera_base @ T_base_flange)}
    client.set_sensor("console-wrist", plant.folder / "camera.json", depth_scale=0.02, **mount)
    flange = {"robot_pose_make": "ur", "robot_pose": f"p{write_pose(T_base_flange, 'ur')}"}
    browser.open(f"{server.url}/#/recognise")
    browser.press("More settings")
    browser.fill(database=plant.database, sensor="console-wrist", models=plant.part, depth_scale=0.020001)
    browser.submit("Find parts", scan=plant.folder / "scan.png", **flange)
    job, settings = shown_job(browser, server)
    assert (settings["models"], settings["depth_scale"]) == ([plant.part], 0.020001)
    found = sorted(np.array(found["T_base_part"])[:3, 3].tolist() for found in job["result"]["detections"])
    assert np.array(found) == pytest.approx(np.array([T[:3, 3] for T in plant.places]), abs=0.3)

    browser.press("Recognise")
    browser.reads("More settings")
    assert [browser.value(name) for name in ("sensor", "robot_pose")] == ["console-wrist", ""]
    browser.submit(
        "Find parts", scan=plant.folder / "scan.png", image=plant.folder / "picture.png", sensor=plant.sensor
    )
    _, settings = shown_job(browser, server)
    assert (settings["models"], settings["depth_scale"], settings["robot_pose"]) == (None, 0.02, None)
    assert "picture.png" in browser.text()


def test_an_absent_part_is_not_called_visible_and_found_is_green_only_if_one_is_accepted(
    browser, server, client, plant
):
    job = client.verify(
        plant.depth, cell=plant.cell, poses=[{"model": plant.part, "T_base_part": pose(translation=(-30, 50, 0))}]
    )
    browser.open(f"{server.url}/#/jobs/{job.id}")
    text = browser.reads("Looked for at")
    assert "absent" in text
    assert "Visible" not in text
    assert not browser.all("main .good")
    browser.overlay_width()
    assert browser.pixels(AMBER, browser.find("img.overlay")) == 0
    browser.shoot("absent")


def test_a_rival_is_put_in_words_and_shown_where_it_differs(browser, server, client, plant):
    job = client.recognise(plant.depth, cell=plant.cell, max_results=1)
    result = job.json["result"] | {"picks": []}
    (found,) = result["detections"]
    centre = pose(translation=plant.mesh.centre)
    turned = np.array(found["T_camera_part"]) @ centre @ turn(np.array([0, 0, np.pi])) @ invert(centre)
    rival = {"model": plant.part, "score": 0.9, "T_camera_part": turned.tolist()}
    found |= {
        "accepted": False,
        "ambiguous": True,
        "rivals": [rival],
        "evidence": {"match": 0.874, "never_heard_of": 1.5},
    }
    browser.open(f"{server.url}/#/sensors")
    browser.run(OTHER_RESULT, job.id, result)
    text = browser.reads("The same part, turned by 180°")
    assert "none accepted" in text
    assert "The scan lies on 87% of the surface" in text
    browser.press("Further measurements")
    browser.reads("Never heard of\n1.5")
    assert not browser.all("h1 .good")
    browser.press("Compare")
    browser.reads("Grey where the two agree")
    assert min(browser.pixels(colour) for colour in (AMBER, VIOLET, GREY)) > 1000
    browser.shoot("rival")


def test_a_blocked_pick_is_shown_and_the_job_is_run_again_with_changes(browser, server, client, plant):
    wide = {"kind": "suction", "diameter_mm": 60}
    job = client.recognise(plant.depth, cell=plant.cell, gripper=wide, min_score=0.7)
    browser.open(f"{server.url}/#/jobs/{job.id}")
    text = browser.reads("Blocked picks")
    assert "top: the gripper (cup) would hit the part itself." in text
    assert f"Searched for\n{plant.part} (revision 1)" in text
    browser.press("Show")
    browser.reads("top is blocked")
    assert browser.pixels(RED) > 1000
    browser.shoot("blocked")

    browser.press("Run it again, with changes")
    browser.submit("Run again", gripper_diameter_mm=6, min_score="")
    browser.reads("Replay of")
    again, settings = shown_job(browser, server)
    assert (again["replay_of"], len(again["result"]["picks"]), settings["min_score"]) == (job.id, 2, 0.5)
    browser.press("Show")
    browser.reads("The gripper is at top")
    assert browser.pixels(TOOL) > 100
    assert browser.pixels(RED) == 0


def test_jobs_are_filtered_and_back_keeps_the_place(browser, server, client, plant):
    client.set_cell("console-list", database=plant.database, sensor=plant.sensor, deadline_ms=0)
    late = [client.recognise(plant.folder / "scan.png", cell="console-list").id for _ in range(40)]
    found = client.recognise(plant.depth, cell="console-list", deadline_ms=86_400_000).id
    listed = lambda: browser.run("return [...document.querySelectorAll('tbody a')].map((a) => a.hash.slice(7))")  # noqa: E731
    browser.open(f"{server.url}/#/jobs")
    kinds = browser.find("[name=kind]").find_elements("tag name", "option")
    assert [option.text for option in kinds] == ["any", *get_args(Kind)]
    browser.fill(cell="console-list", database=plant.database, outcome="found")
    browser.wait(lambda: listed() == [found])
    browser.fill(outcome="timed_out")
    browser.wait(lambda: listed() == late[:14:-1])
    browser.press("Show older")
    browser.wait(lambda: listed() == late[::-1])
    place = browser.run("scrollTo(0, 1e6); return scrollY")
    browser.all("tbody a")[-1].click()
    browser.reads("The deadline passed")
    client.recognise(plant.folder / "scan.png", cell="console-list")
    browser.driver.back()
    browser.wait(lambda: listed() == late[::-1])
    assert browser.run("return scrollY") == place > 0
    browser.driver.refresh()
    assert browser.value("outcome") == "timed_out"

    before, after = (date.today() + timedelta(days) for days in (-2, 2))
    for days, words in (
        (f"from={before}&to={after}", "Show older"),
        (f"to={before}", "No job"),
        (f"from={after}", "No job"),
    ):
        browser.open(f"{server.url}/#/jobs?cell=console-list&{days}")
        browser.reads(words)
