"""Fits the judge's eye to sketches of known truth. It needs PyTorch, which the product does not."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from benchmarks.judge_examples import LEVELS
from partpose.services.recognise.eye import LAYERS, Eye

DEPTHS, HIDDEN = (16, 24, 32, 32), 64
BATCH, RATE, DECAY = 128, 6e-3, 0.05
BLINDED = 0.3  # of the examples come without their cues, so that the sketch must speak for itself

Signed = tuple[tuple[int, ...], ...]  # a sketch module's SIGNED
SketchSet = tuple[np.ndarray, np.ndarray, np.ndarray, float]


def convolutions(maps: int, depths: Sequence[int], shapes: Sequence[tuple[int, int]]) -> nn.ModuleList:
    """Layers as `eye.convolved` computes them, each with its depth, side and stride."""
    return nn.ModuleList(
        nn.Sequential(nn.Conv2d(a, b, side, stride, (side - 1) // 2, bias=False), nn.BatchNorm2d(b), nn.ReLU(True))
        for a, b, (side, stride) in zip((maps, *depths), depths, shapes, strict=False)
    )


@torch.no_grad()
def fused(layers: nn.ModuleList) -> list[np.ndarray]:
    """Their weights as `eye.convolved` takes them."""
    joined = [nn.utils.fuse_conv_bn_eval(*layer[:2]) for layer in layers.eval()]
    return [torch.vstack([each.weight.permute(2, 3, 1, 0).flatten(0, 2), each.bias]).numpy() for each in joined]


class Learner(nn.Module):
    def __init__(self, maps: int, cues: np.ndarray, answers: int) -> None:
        super().__init__()
        self.bounds = np.array([cues.min(axis=0), np.quantile(cues, 0.9995, axis=0)])
        roots = torch.from_numpy(np.sqrt(cues)).float()
        self.mean, self.spread = roots.mean(0), roots.std(0) + 0.05
        self.layers = convolutions(maps, DEPTHS, LAYERS)
        self.hidden, self.output = nn.Linear(2 * DEPTHS[-1] + cues.shape[1], HIDDEN), nn.Linear(HIDDEN, answers)

    def forward(self, sketches: torch.Tensor, cues: torch.Tensor) -> torch.Tensor:
        maps = sketches.permute(0, 3, 1, 2) / LEVELS
        for layer in self.layers:
            maps = layer(maps)
        places = maps.permute(0, 2, 3, 1).flatten(1, 2)
        inputs = (cues.sqrt() - self.mean) / self.spread * (torch.rand(len(cues), 1) > BLINDED)
        return self.output(self.hidden(torch.cat([places.mean(1), places.amax(1), inputs], 1)).relu())

    @torch.no_grad()
    def resume(self, eye: Eye) -> None:
        """The reverse of `eye`. The normalisations then stay as they are."""
        for (convolution, norm, _), weights in zip(self.layers.eval(), map(torch.tensor, eye.layers), strict=True):
            convolution.weight[:] = weights[:-1].unflatten(0, (*convolution.kernel_size, -1)).permute(3, 2, 0, 1)
            norm.bias[:] = weights[-1]
        hidden, output = torch.tensor(eye.hidden), torch.tensor(eye.output)
        of_cues = hidden[2 * DEPTHS[-1] : -1]
        hidden[-1] += self.mean @ of_cues
        of_cues *= self.spread[:, None]
        for layer, weights in ((self.hidden, hidden), (self.output, output)):
            layer.weight[:], layer.bias[:] = weights[:-1].T, weights[-1]

    @torch.no_grad()
    def eye(self) -> Eye:
        """With every normalisation worked into the weights."""
        hidden, output = (torch.vstack([each.weight.T, each.bias]) for each in (self.hidden, self.output))
        of_cues = hidden[2 * DEPTHS[-1] : -1]
        of_cues /= self.spread[:, None]
        hidden[-1] -= self.mean @ of_cues
        return Eye(tuple(fused(self.layers)), self.bounds, hidden.numpy(), output.numpy())


def train_eye(
    sets: Sequence[SketchSet], signed: Signed, steps: int, start: Eye | None = None, rate: float = RATE
) -> Eye:
    """`sets` holds each data set's sketches, cues, answers (NaN for none), and the worth of one of its examples."""
    torch.manual_seed(0)
    rng, sizes = np.random.default_rng(0), [len(each[1]) for each in sets]
    sketches = [sketch for each in sets for sketch in each[0]]
    cues, answers = (np.concatenate([each[k] for each in sets], dtype=np.float32) for k in (1, 2))
    cues, shares = cues.clip(min=0), np.repeat([each[3] for each in sets], sizes)  # rounding can leave one under 0
    learner = Learner(sketches[0].shape[-1], cues, answers.shape[1]).to(memory_format=torch.channels_last)
    if start:
        learner.resume(start)
    optimiser = torch.optim.AdamW(learner.parameters(), weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)
    for rows in rng.choice(len(cues), (steps, BATCH), p=shares / shares.sum()):
        said = learner(_varied([sketches[row] for row in rows], signed, rng), torch.from_numpy(cues[rows]))
        true = torch.from_numpy(answers[rows])
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(said, true.nan_to_num(), 1.0 * ~true.isnan()).backward()
        optimiser.step()
        schedule.step()
    return learner.eye()


def _varied(sketches: list[np.ndarray], signed: Signed, rng: np.random.Generator) -> torch.Tensor:
    """Each one mirrored either way, and with its picture as a negative, at random."""
    ways, signs = rng.choice([1, -1], (len(sketches), 3)), np.ones((len(sketches), 1, 1, sketches[0].shape[-1]), "i1")
    for maps, way in zip(signed, ways.T, strict=True):
        signs[:, 0, 0, list(maps)] = way[:, None]
    whole = f"V{sketches[0].shape[-1]}"  # a pixel's maps are copied as one
    mirrored = np.stack([each.view(whole)[::v, ::u] for each, (v, u, _) in zip(sketches, ways, strict=True)])
    return torch.from_numpy(mirrored.view("i1")) * torch.from_numpy(signs)
