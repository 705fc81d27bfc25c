import socket
import threading

import numpy as np
import pytest

from examples.tcp_bridge import Bridge
from partpose.services.simulation.range_sensor import scan
from partpose.services.simulation.scenes import Scene


@pytest.fixture
def robot(client, plant):
    """A function that sends one line on a new connection, and the list whose last scan the sensor delivers."""
    scans = [plant.depth]
    with Bridge(("127.0.0.1", 0), client, plant.cell, lambda: scans[-1]) as bridge:
        threading.Thread(target=bridge.serve_forever, args=(0.01,), daemon=True).start()

        def say(line):
            with (
                socket.create_connection(bridge.server_address, 60) as connection,
                connection.makefile("rb") as replies,
            ):
                connection.sendall(line.encode() + b"\r\n")
                return replies.readline().decode("ascii").removesuffix("\r\n").split(",")

        yield say, scans
        bridge.shutdown()


def test_a_robot_picks_fails_and_is_sent_elsewhere(robot, plant):
    say, scans = robot
    sent = []
    for _ in plant.picks:
        word, *numbers = say("PICK")
        assert (word, len(numbers), say("FAILED")) == ("OK", 6, ["OK"])
        sent.append([float(number) for number in numbers[:3]])
    assert np.array(sorted(sent)) == pytest.approx(np.array(plant.picks), abs=0.3)
    assert say("PICK") == ["NO_PICK"]
    assert say("RESET") == ["OK"]
    assert say("pick")[0] == "OK"
    scans.append(scan(plant.range_sensor, Scene().placed(plant.T_camera_base))[0])
    assert say("PICK") == ["EMPTY"]


@pytest.mark.parametrize("line", ["", "HELLO", "FAILED", "PICK,one", "PICK,é", "PICK,400,0,500,0,0,180"])
def test_a_bad_line_gets_one_error_line(robot, line):
    word, why = robot[0](line)
    assert word == "ERROR"
    assert why
