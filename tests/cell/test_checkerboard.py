import numpy as np
import pytest

from partpose.services.cell.checkerboard import calibrate
from partpose.services.errors import InputError
from partpose.services.geometry.poses import angle_between
from tests.cell.boards import RIG, SQUARE_MM, pairs


@pytest.mark.parametrize(("columns", "rows"), [(8, 6), (6, 6)])
def test_the_rig_is_recovered_and_a_pair_without_a_board_is_left_out(columns, rows):
    blank = np.full((480, 640), 128, np.uint8)
    found = calibrate([*pairs(columns, rows), (blank, blank)], columns, rows, SQUARE_MM)
    assert [pair["used"] for pair in found.report["pairs"]] == [True] * 8 + [False]
    assert 0 < found.report["residual_px"] < 0.15
    assert found.report["baseline_mm"] == pytest.approx(80, abs=0.3)
    assert np.degrees(angle_between(found.rig.T_right_left, RIG.T_right_left)) < 0.3
    assert np.abs(found.rig.left.K - RIG.left.K).max() < 3
    assert np.abs(found.rig.right.K - RIG.right.K).max() < 3


def test_boards_that_cannot_give_a_true_rig_are_refused():
    good = pairs(8, 6)
    for sent, columns, cause in [
        (good[:3], 8, "3 of 3 pairs"),
        (good[:5], 7, "0 of 5 pairs"),
        (pairs(8, 6, tilt=0, count=5), 8, "Tilt it"),
        ([*good[:5], good[5][::-1]], 8, "pairs disagree"),
        ([*good, (good[0][0][:400], good[0][1][:400])], 8, "differ in size"),
    ]:
        with pytest.raises(InputError, match=cause):
            calibrate(sent, columns, 6, SQUARE_MM)
