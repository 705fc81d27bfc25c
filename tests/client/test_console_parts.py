"""The console's parts and grasps, in a real browser."""

import re

import numpy as np
import pytest

from partpose.services.geometry.mesh import Mesh
from partpose.services.simulation.samples import stl_bytes
from tests.formats.step_text import Step

TOOL = [96, 160, 255]
# The first poll of a job gets no answer, and the second a proxy's error.
FLAKY_POLLS = """
const real = fetch;
window.polls = 0;
window.fetch = async (address, options) => {
  if (!address.includes("wait=") || ++window.polls > 2) return real(address, options);
  if (window.polls === 1) throw new TypeError("Failed to fetch");
  return new Response("Bad Gateway", { status: 502 });
};
"""
# Until `release()`, the page is told that the part is training, as it would be if that took long.
SLOW_TRAINING = """
const [real, job, held] = [fetch, args[0], new Promise((resolve) => (window.release = resolve))];
let training = true;
held.then(() => (training = false));
window.fetch = async (address, options) => {
  if (address.includes(job)) await held;
  const reply = await real(address, options);
  if (!training || !address.startsWith("v1/databases/")) return reply;
  const body = await reply.json();
  for (const model of body.models ?? [body])
    Object.assign(model, { status: "training", training_job: job, revision: null, extents_mm: null });
  return Response.json(body);
};
"""


@pytest.fixture(scope="module")
def block(server, plant):
    """The address of a part of these tests' own, and the job that uploaded it."""
    job = server.upload("console-parts", "block", "block.stl", (plant.folder / "block.stl").read_bytes())
    return "/v1/databases/console-parts/models/block", job["id"]


def test_an_upload_keeps_what_was_typed_outlives_failed_polls_and_claims_no_unit(browser, server, plant, tmp_path):
    step = Step()
    step.box("cube", np.array([60.0, 40, 8]))
    (tmp_path / "cube.step").write_bytes(step.data())
    browser.open(server.url)
    browser.fill(file=plant.folder / "block.stl", units="inch")
    assert browser.value("name") == "block"
    browser.fill(name="my cube", database="zz-console", file=tmp_path / "cube.step")
    assert (browser.value("name"), browser.value("units")) == ("my cube", "")
    browser.run(FLAKY_POLLS)
    browser.press("Upload and learn")
    assert re.search(r"File\ncube.step\n", browser.reads("Diameter"))
    assert browser.run("return window.polls") > 2
    browser.press("Parts")
    browser.reads("Add a part")
    assert browser.value("database") == "zz-console"

    browser.press("my cube")
    browser.press("Delete")
    browser.answer(True)
    assert "my cube" not in browser.reads("Add a part")
    browser.run("location.hash = '#/parts/zz-console/my%20cube'")
    assert not re.search("PUT|POST|GET|header", browser.reads("has no model"))
    browser.run("location.hash = '#/jobs/gone'")
    assert not re.search("PUT|POST|GET|header", browser.reads("There is no job"))


def test_a_part_added_since_the_page_opened_is_replaced_only_on_asking(browser, server, client, plant, tmp_path):
    browser.open(server.url)
    browser.reads("Add a part")
    client.add_model("console-late", "block", plant.folder / "block.stl", "mm")
    client.set_grasps("console-late", "block", client.grasps(plant.database, plant.part))
    browser.submit("Upload and learn", file=plant.folder / "block.stl", database="console-late", units="mm")
    assert "It has 1 grasp." in browser.answer(False)
    browser.find("form > button:enabled")
    assert [job.kind for job in client.jobs(database="console-late")].count("upload") == 1

    (tmp_path / "block.stl").write_bytes(stl_bytes(Mesh(plant.mesh.vertices * (1.3, 1, 1), plant.mesh.faces)))
    browser.submit("Upload and learn", file=tmp_path / "block.stl")
    browser.answer(True)
    browser.reads("Held back from the last revision")
    browser.shoot("held-back")
    browser.press("They fit the new shape: use them")
    browser.wait(lambda: "held back" not in browser.text().lower())
    (grasp,) = client.grasps("console-late", "block")
    assert "unconfirmed" not in grasp


@pytest.mark.parametrize("page", ["parts", "parts/console-parts/block"])
def test_training_turns_to_ready_without_a_reload(browser, server, block, page):
    browser.open(f"{server.url}/#/sensors")
    browser.reads("Add a sensor")
    browser.run(SLOW_TRAINING, block[1])
    browser.run("location.hash = args[0]", f"#/{page}")
    assert "ready" not in browser.reads("training")
    browser.run("release()")
    assert "training" not in browser.reads("ready")


def test_grasps_are_clicked_onto_the_part_changed_and_saved(browser, server, block):
    browser.open(f"{server.url}/#/parts/console-parts/block")
    browser.submit("Add a grasp where I click", gripper_kind="suction", gripper_diameter_mm=12)
    assert browser.pixels(TOOL) == 0
    browser.click_at((34, 22, 28))
    browser.fill(grasp_name="cup", priority=2)
    assert browser.pixels(TOOL) > 1000

    sizes = {"stroke_mm": 30, "thickness_mm": 4, "width_mm": 10, "length_mm": 50}
    browser.fill(gripper_kind="fingers", **{f"gripper_{name}": size for name, size in sizes.items()})
    browser.click_at((34, 0, 8))
    browser.reads("wider there than the fingers' gap of 30 mm")
    browser.fill(gripper_stroke_mm=60)
    browser.click_at((34, 0, 8))
    browser.press("Turn +15°")
    browser.shoot("grasps")
    browser.press("Save grasps")
    browser.reads("Saved 2 grasps")
    cup, fingers = server.http.get(f"{block[0]}/grasps").json()
    assert (cup["name"], cup["priority"], fingers["width_mm"]) == ("cup", 2, pytest.approx(44))
    assert np.array(cup["T_part_tcp"])[:3, 2:] == pytest.approx(np.c_[(0, 0, -1), (34, 22, 28)], abs=0.8)
    assert np.array(fingers["T_part_tcp"])[:3, ::3] == pytest.approx(np.c_[(0, 1, 0), (34, 22, 8)], abs=0.8)

    server.http.put(f"{block[0]}/grasps", json=[cup]).raise_for_status()
    browser.press("Remove all")
    browser.press("Propose grasps")
    browser.reads("Added")
    browser.shoot("proposed")
    browser.press("Sensors")
    assert "without saving" in browser.answer(False)
    browser.press("Save grasps")
    assert "changed since this page was opened" in browser.answer(False)
    browser.find("//button[. = 'Save grasps'][not(@disabled)]")
    assert server.http.get(f"{block[0]}/grasps").json() == [cup]
