"""Small labelled images, and the obvious ways to store them, for the readers to agree with."""

import json

import numpy as np
import PIL.Image

NAMES = ("sky", "grass", "water")
COLORS = ((10, 120, 250), (20, 200, 30), (200, 10, 140))
CSV = "name,r,g,b\n" + "".join(f"{name},{r},{g},{b}\n" for name, (r, g, b) in zip(NAMES, COLORS, strict=True))
TXT = "".join(f"{name}\n" for name in NAMES)


def sample(seed, classes=3, unknown=True, cells=(4, 6), cell=4):
    """A noise image, and a mask of squares in which every class occurs."""
    rng = np.random.default_rng(seed)
    values = np.arange(-1 if unknown else 0, classes)
    grid = rng.permutation(np.resize(values, cells[0] * cells[1])).reshape(cells)
    mask = grid.repeat(cell, 0).repeat(cell, 1)
    return rng.integers(0, 256, (*mask.shape, 3), np.uint8), mask


def grey(mask):
    return mask.astype(np.uint8)


def coloured(mask, colors=COLORS, unknown=(0, 0, 0)):
    return np.array([*colors, unknown], np.uint8)[mask]


def paletted(mask, colors=COLORS):
    picture = PIL.Image.fromarray(grey(mask))
    picture.putpalette([*np.ravel(colors).tolist(), *[0] * 3 * (255 - len(colors)), 224, 224, 192])
    return picture


def write(root, contents):
    """Writes text, bytes, JSON, arrays or pictures, by path."""
    for name, content in contents.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict | list):
            content = json.dumps(content)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif path.suffix == ".npy":
            np.save(path, content)
        else:
            picture = content if isinstance(content, PIL.Image.Image) else PIL.Image.fromarray(content)
            picture.save(path, lossless=True, quality=95)
    return root


def write_masks(root, masks, **tables):
    """A black image for each mask. `classes_txt="..."` writes classes.txt."""
    for name, mask in masks.items():
        blank = np.zeros(np.shape(mask)[:2], np.uint8)
        write(root, {f"masks/{name}": mask, f"images/{name.split('.')[0]}.png": blank})
    return write(root, {name.replace("_", "."): table for name, table in tables.items()})


def masks_of(data):
    return [example.read()[1].tolist() for example in data.examples]


def plain_rgb(array):
    """The first three bands, or the first repeated, with the smallest usual white that holds them scaled to 255."""
    shown = array[..., :3] if array.shape[2] >= 3 else array[..., [0, 0, 0]]
    whites = [1] * (array.dtype.kind in "bf") + [255, 4095, 65535]
    white = min(white for white in whites if shown.max() <= white)
    return np.rint(shown * np.float32(255 / white)).astype(np.uint8)
