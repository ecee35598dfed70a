"""The peer for accuracy: a U-Net on an ImageNet ResNet-18, fine-tuned on crops, as a user with a laptop would.

It is segmentation_models.pytorch's, and sees three bands and at most 370,000 pixels of an image.
"""

import functools
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tqdm.auto import trange

from sceneparse_jax.buckets import pad_to
from sceneparse_jax.data import UNKNOWN, Example, Image, Mask, for_display
from sceneparse_jax.regions import resize_nearest, shrink

STEPS, BATCH, SIDE = 300, 8, 192
MAX_PIXELS = 370_000
_STRIDE = 32  # of the encoder


def installed() -> bool:
    return all(map(importlib.util.find_spec, ("torch", "segmentation_models_pytorch")))


def fit_unet(
    examples: Sequence[Example], classes: int, seed: int = 0, steps: int = STEPS
) -> Callable[[Image], np.ndarray]:
    """Trains on the examples, and returns a function from an image to its logits, as `[H, W, classes]`."""
    import segmentation_models_pytorch as smp
    import torch

    torch.manual_seed(seed)
    random, pictures = np.random.default_rng(seed), [_shrunk(*example.read()) for example in examples]
    network = smp.Unet("tu-resnet18", encoder_weights=True, classes=classes).to(memory_format=torch.channels_last)
    untrained = [*network.decoder.parameters(), *network.segmentation_head.parameters()]
    optimiser = torch.optim.AdamW([{"params": network.encoder.parameters()}, {"params": untrained}], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [5e-4, 3e-3], total_steps=steps, pct_start=0.1)
    dice = smp.losses.DiceLoss("multiclass", ignore_index=UNKNOWN)
    for _ in trange(steps, desc="U-Net", disable=None, leave=False):
        crops = [_crop(random, *pictures[index]) for index in random.integers(len(pictures), size=BATCH)]
        images, masks = map(np.stack, zip(*crops, strict=True))
        gain, offset = 0.15 * torch.randn(2, BATCH, 1, 1, 1)
        logits, truth = _logits(network, _as_tensor(images) * (1 + gain) + offset), torch.tensor(masks).long()
        if (masks >= 0).any():
            (torch.nn.functional.cross_entropy(logits, truth, ignore_index=UNKNOWN) + dice(logits, truth)).backward()
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    return functools.partial(_score, network.eval())


def _score(network: Any, image: Image) -> np.ndarray:
    import torch

    small = shrink(for_display(image), MAX_PIXELS)
    height, width = small.shape[:2]
    padded = np.pad(small, ((0, -height % _STRIDE), (0, -width % _STRIDE), (0, 0)), "reflect")
    with torch.no_grad():
        logits = _logits(network, _as_tensor(padded[None]))[..., :height, :width]
        return torch.nn.functional.interpolate(logits, image.shape[:2], mode="bilinear")[0].permute(1, 2, 0).numpy()


def _logits(network: Any, images: Any) -> Any:
    import torch

    # Without AVX-512, PyTorch only emulates bfloat16, many times slower than float32.
    with torch.autocast("cpu", torch.bfloat16, enabled=torch.backends.cpu.get_cpu_capability() == "AVX512"):
        return network(images).float().contiguous()


def _as_tensor(images: np.ndarray) -> Any:
    import torch

    standard = (torch.tensor(images).permute(0, 3, 1, 2) / 255 - 0.45) / 0.225
    return standard.contiguous(memory_format=torch.channels_last)


def _shrunk(image: Image, mask: Mask) -> tuple[np.ndarray, np.ndarray]:
    small = shrink(for_display(image), MAX_PIXELS)
    shape = tuple(max(side, SIDE) for side in small.shape[:2])
    return pad_to(small, shape), pad_to(resize_nearest(mask, small.shape), shape, UNKNOWN)


def _crop(random: np.random.Generator, image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners are drawn past the edges and moved back, so that the edges are seen often enough."""
    room = np.array(mask.shape) - SIDE
    top, left = np.clip(random.integers(-SIDE // 4, room + SIDE // 4 + 1), 0, room)
    return image[top : top + SIDE, left : left + SIDE], mask[top : top + SIDE, left : left + SIDE]
