import re

import cv2

from partpose.client import Client
from partpose.demo.tour import PARTS, tour


def test_the_tour_finds_the_parts_with_both_sensors_and_draws_them(server, tmp_path, capsys):
    with Client(server.url) as client:
        assert tour(client, tmp_path, seed=0)
    counts = re.findall(rf"(\d) of {len(PARTS)} parts accepted and right, 0 wrong", capsys.readouterr().out)
    assert len(counts) == 2
    assert min(map(int, counts)) >= len(PARTS) - 1
    for sensor in ("range", "stereo"):
        picture = cv2.imread(str(tmp_path / f"{sensor}-overlay.png"))
        assert (picture[..., 0] != picture[..., 1]).any()
