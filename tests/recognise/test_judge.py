"""The judge's weights, and the accuracy that they give on outside data."""

from functools import cache

import numpy as np
import pytest

from benchmarks.bop import Dataset
from benchmarks.judge import signs
from benchmarks.judge_training import train
from benchmarks.offline import Trained
from partpose.services.depth.channel import Scans
from partpose.services.recognise.judge import judge_for
from partpose.services.stereo.channel import Pair


@pytest.mark.parametrize("channel", [Scans, Pair])
def test_more_support_never_lowers_an_answer_and_more_contradiction_never_raises_it(channel):
    rng = np.random.default_rng(0)
    for name, each in signs(channel).items():
        network = getattr(judge_for(channel.kind), name)
        cues = rng.uniform(*network.bounds, (100, 1, len(each)))
        assert ((network(cues + 0.1 * np.eye(len(each))) - network(cues)) * each).min() >= -1e-9


@pytest.mark.parametrize("channel", [Scans, Pair])
def test_a_lead_turns_its_sign_with_the_sides(channel):
    judge = judge_for(channel.kind)
    cues = np.random.default_rng(0).random((20, 2, len(channel.cues.lead)))
    assert judge.leads(cues) == pytest.approx(-judge.leads(cues[:, ::-1])) and np.abs(judge.leads(cues)).max() > 1


def test_training_finds_the_cue_that_matters_and_keeps_to_the_signs():
    cues = np.random.default_rng(0).random((1500, 3))
    right = cues[:, 0] > cues[:, 1]
    network = train("presence", [1, -1, 1], [(cues, right.astype(float), 1.0)])
    assert np.mean((network(cues) > 0) == right) > 0.97
    assert (network.weights[:3] * [[1], [-1], [1]]).min() >= 0


@cache
def trained_models(folder, stereo, parts):
    dataset = Dataset(folder)
    dataset.parts = {number: dataset.parts[number] for number in parts}
    return dataset, Trained(dataset, "stereo" if stereo else "depth").models


FRAMES = {  # a set's frames and parts, and the least recall and share pickable for each input
    "real-zivid": ([(1, 0)], (1, 2, 3, 4), {"depth": (0.8, 0.28), "picture": (0.82, 0.38)}),
    "real-bins": ([(1, 2), (1, 3), (1, 5)], (1, 2), {"depth": (0.85, 0.4), "picture": (0.85, 0.5)}),
    "real-range": ([(1, 0), (1, 1)], (201,), {"depth": (0.82, 0), "picture": (0.86, 0)}),
    "shop": ([(1, 3), (1, 5)], (6, 8), {"depth": (0.93, 0.88), "picture": (0.93, 0.9), "stereo": (0.5, 0.35)}),
    "shop-speckle": ([(1, 3), (1, 5)], (6, 8), {"depth": (0.8, 0.2), "picture": (0.88, 0.4)}),
    "poly": ([(2, 0), (2, 2)], (1, 3), {"depth": (0.9, 0.7), "stereo": (0.85, 0.7)}),
    "machined": ([(2, 1), (2, 4)], (3, 4), {"depth": (0.9, 0.8), "stereo": (0.85, 0.7)}),
}


@pytest.mark.parametrize(("name", "mode"), [(name, mode) for name, (*_, modes) in FRAMES.items() for mode in modes])
def test_accuracy_holds_on_a_few_frames_of_each_set(test_data, name, mode):
    keys, parts, least = FRAMES[name]
    source = "shop" if name == "shop-speckle" else name  # they have the same parts
    dataset, models = Dataset(test_data / name), trained_models(test_data / source, mode == "stereo", parts)[1]
    dataset.parts = {number: dataset.parts[number] for number in parts}
    dataset.frames, trained = [frame for frame in dataset.frames if frame.key in keys], Trained(dataset, mode)
    trained.__dict__["models"] = models
    figures = trained.figures()
    assert figures["recall"] >= least[mode][0] and (figures["pickable"] or 0) >= least[mode][1], figures
    most_wrong = 0.1 if "real" in name else 0.04  # real labels are rough
    assert figures["precision"] >= 0.9 and (figures["wrong_picks"] or 0) <= most_wrong, figures
