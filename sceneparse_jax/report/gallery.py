"""The images that a report shows in detail: small copies of the worst few, so that any number stays quick."""

import base64
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from sceneparse_jax.data.dataset import Classes, Image, Mask
from sceneparse_jax.regions import resize_nearest
from sceneparse_jax.report import pictures
from sceneparse_jax.report.page import Gallery, data_url, percent

SHOWN = 60
SIDE, THUMBNAIL_SIDE = 560, 160


class Card(NamedTuple):
    name: str
    quality: float | None  # from 0 to 1, and the lowest is shown first; None where there is nothing to judge by
    image: Image
    regions: np.ndarray
    labels: np.ndarray  # of each region
    truth: Mask | None
    details: dict[str, Any]


def mask_card(name: str, quality: float | None, image: Image, predicted: Mask, truth: Mask) -> Card:
    """For another tool's mask, in which each class stands in for one region."""
    return make_card(name, quality, image, predicted + 1, np.arange(-1, int(predicted.max()) + 1), truth, {})


def worst(cards: Iterable[Card]) -> list[Card]:
    return sorted(cards, key=lambda card: np.inf if card.quality is None else card.quality)[:SHOWN]


def gallery(cards: list[Card], classes: Classes, total: int, quality: str) -> Gallery:
    some = f" These are the worst {len(cards)} of {total:,}." if total > len(cards) else ""
    content = {
        "names": classes.names,
        "colors": [[int(channel) for channel in color] for color in classes.colors],
        "quality": quality,
        "cards": [_content(card, classes) for card in cards],
    }
    return Gallery("Images", f"Lowest {quality} first.{some}", content)


def make_card(
    name: str,
    quality: float | None,
    image: Image,
    regions: np.ndarray,
    labels: np.ndarray,
    truth: Mask | None,
    details: dict[str, Any],
) -> Card:
    small = pictures.thumbnail(image, SIDE)
    truth = None if truth is None else resize_nearest(truth, small.shape)
    return Card(name, quality, small, resize_nearest(regions, small.shape).astype(np.int16), labels, truth, details)


def _content(card: Card, classes: Classes) -> dict[str, Any]:
    thumbnail = pictures.overlay(card.image, card.labels[card.regions], classes, THUMBNAIL_SIDE)
    return card.details | {
        "name": card.name,
        "quality": percent(card.quality),
        "size": card.regions.shape,
        "photo": data_url(pictures.encode(card.image, quality=78), "image/jpeg"),
        "thumbnail": data_url(pictures.encode(thumbnail, quality=70), "image/jpeg"),
        "regions": _packed(card.regions),
        "labels": card.labels.tolist(),
        "truth": None if card.truth is None else _packed(card.truth),
    }


def _packed(index_map: np.ndarray) -> str:
    """Not a PNG: browsers that resist fingerprinting add noise to the pixels that a script reads back."""
    return base64.b64encode(zlib.compress(index_map.astype("<i2").tobytes())).decode()
