"""Kernels that count no references must not hold what others allocate."""

import gc

import pytest
from numba.core.runtime import _nrt_python, rtsys

from partpose.services import engine
from partpose.services.results import Search
from tests.depth.workshop import find, laid, look
from tests.recognise.test_picture import shiny_bin
from tests.stereo import studio

JOBS = {
    "scan": lambda: find(look([laid("bracket")]), "bracket"),
    "picture": lambda: find(shiny_bin()[1], "shaft"),
    "pair": lambda: engine.recognise(studio.trio().pair, list(map(studio.model, studio.TRIO)), Search()),
}


def arrays_alive():
    gc.collect()
    counts = rtsys.get_allocation_stats()
    return counts.mi_alloc - counts.mi_free


@pytest.mark.parametrize("job", JOBS)
def test_a_recognition_frees_every_array_that_its_kernels_make(job):
    JOBS[job]()
    _nrt_python.memsys_enable_stats()
    before = arrays_alive()
    assert JOBS[job]().outcome == "found"
    assert arrays_alive() == before
