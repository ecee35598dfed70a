import hashlib

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile
from twins.plain import grey, plain_rgb, sample, write

from sceneparse_jax.data import (
    UNKNOWN,
    as_image,
    as_rgb,
    for_display,
    from_arrays,
    load_dataset,
    no_data,
    read_image,
    reading,
    write_dataset,
)
from sceneparse_jax.data.dataset import pixel_digest
from sceneparse_jax.errors import InputError

RGB, MASK = sample(0, unknown=False)
GREY = RGB[..., :1]
INFRARED = sample(1)[0][..., 0]
OPAQUE = np.full(MASK.shape, 255, np.uint8)
RADIUS = np.hypot(*(np.indices(MASK.shape) - np.array([8, 12])[:, None, None]))


def same(found, expected):
    return found.dtype == expected.dtype and np.array_equal(found, expected, equal_nan=True)


def from_files(folder, images):
    for index, image in enumerate(images):
        content = imagecodecs.png_encode(np.ascontiguousarray(image))
        write(folder, {f"images/{index:02}.png": content, f"masks/{index:02}.png": grey(MASK)})
    return load_dataset(folder)


@pytest.fixture(params=["files", "arrays"])
def images_of(request, tmp_path):
    def read(*images):
        data = from_files(tmp_path, images) if request.param == "files" else from_arrays(images, [MASK] * len(images))
        return [example.read()[0] for example in data.examples]

    return read


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("bands", [1, 2, 3, 4])
def test_png_keeps_its_bands_and_depth(images_of, dtype, bands):
    image = np.random.default_rng(bands).integers(0, np.iinfo(dtype).max, (*MASK.shape, bands), dtype)
    assert same(images_of(image)[0], image)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.pgm", GREY[..., 0] * np.uint16(200), GREY * np.uint16(200)),
        ("a.png", GREY[..., 0] > 99, (GREY > 99) * np.uint8(255)),
        ("a.gif", PIL.Image.fromarray(RGB).quantize(9), np.array(PIL.Image.fromarray(RGB).quantize(9).convert("RGB"))),
    ],
)
def test_number_types_of_files(tmp_path, name, content, expected):
    assert same(read_image(write(tmp_path, {name: content}) / name), expected)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (RGB.tolist(), RGB),
        (RGB.astype(">u2"), RGB.astype(np.uint16)),
        (RGB.astype(int) - 300, RGB - np.float32(300)),
        (RGB / 4, RGB / np.float32(4)),
        (GREY[..., 0] > 99, (GREY > 99) * np.uint8(255)),
    ],
)
def test_number_types_of_arrays(array, expected):
    assert same(as_image(array), expected)


def test_too_many_bands():
    with pytest.raises(InputError, match=r"24 bands.*channels-first"):
        as_image(RGB.transpose(2, 0, 1))
    with pytest.raises(InputError, match="17 bands, over the limit of 16: keep"):
        as_image(np.zeros((20, 20, 17)))


@pytest.mark.parametrize(
    ("last", "kept"),
    [
        (OPAQUE, False),
        (OPAQUE // 2, False),
        ((RADIUS < 6) * 255, False),
        (np.clip((8 - RADIUS) * 80, 0, 255), False),
        (INFRARED, True),
        (INFRARED % 3 + 10, True),
        (INFRARED * (RADIUS < 5), True),
    ],
    ids=["opaque", "veil", "cut-out", "matte", "infrared", "water", "stain"],
)
@pytest.mark.parametrize("colours", [RGB, GREY], ids=["rgb", "grey"])
def test_alpha_is_told_from_a_band(images_of, colours, last, kept):
    image = np.dstack([colours, last.astype(np.uint8)])
    assert same(as_image(image), image if kept else colours)
    assert same(images_of(image)[0], image if kept else colours)


def test_a_band_declared_not_to_be_alpha_is_kept(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([RGB, OPAQUE]), photometric="rgb", extrasamples=[0])
    assert read_image(tmp_path / "a.tif").shape[2] == 4
    with pytest.raises(InputError, match=r"a\.tif has 4 bands and must have 3"):
        read_image(tmp_path / "a.tif", bands=3)


def test_a_flat_tile_keeps_the_bands_of_its_data_set(images_of):
    water, land = np.dstack([RGB, OPAQUE * 0]), np.dstack([RGB, INFRARED])
    assert all(map(same, images_of(water, land, water), [water, land, water]))


def test_loading_decodes_only_a_sample(tmp_path, monkeypatch):
    decoded, read_stored = [], reading.read_stored
    monkeypatch.setattr(reading, "read_stored", lambda *file: decoded.append(file) or read_stored(*file))
    from_files(tmp_path, [np.dstack([RGB, OPAQUE])] * 40)
    assert 0 < len(decoded) <= 16


def test_grey_among_colour_photos_has_three_bands(images_of):
    found = images_of(GREY, RGB, np.dstack([RGB, OPAQUE]), np.dstack([GREY, OPAQUE]))
    assert all(map(same, found, [GREY.repeat(3, 2), RGB, RGB, GREY.repeat(3, 2)]))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (np.dstack([RGB, INFRARED]), r"0\S* has 3 bands and .*1\S* has 4"),
        (RGB * np.uint16(9), r"0\S* has 8 bits.*1\S* has"),
    ],
)
def test_other_mixtures_name_two_images(images_of, other, message):
    with pytest.raises(InputError, match=message):
        images_of(RGB, other)


def test_a_dark_image_among_wide_integers_keeps_their_type():
    data = from_arrays([RGB.astype(int), RGB.astype(int) * 9], [MASK] * 2)
    assert same(data.examples[0].read()[0], RGB.astype(np.float32))


@pytest.mark.parametrize(
    ("image", "bands", "expected"),
    [
        (np.dstack([RGB, OPAQUE]), 4, np.dstack([RGB, OPAQUE])),
        (np.dstack([RGB, OPAQUE]), 3, RGB),
        (np.dstack([GREY, OPAQUE]), 3, GREY.repeat(3, 2)),
        (GREY, 3, GREY.repeat(3, 2)),
        (GREY.repeat(3, 2), 1, GREY),
    ],
)
def test_an_image_takes_a_models_bands(image, bands, expected):
    assert same(as_image(image, bands=bands), expected)


@pytest.mark.parametrize(("found", "bands"), [(3, 1), (3, 4), (1, 2), (4, 3), (5, 3), (5, 4), (4, 5)])
def test_any_other_mismatch_is_refused(found, bands):
    with pytest.raises(InputError, match=f"tile has {found} band.* must have {bands}"):
        as_image(np.tile(RGB, 2)[..., :found], "tile", bands)


def test_a_pixel_that_is_not_finite_in_one_band_has_no_data():
    given = RGB.astype(np.float32)
    given[0, 0, 1], given[2, 3, 0] = np.nan, -np.inf
    before = given.copy()
    image, mask = from_arrays([given], [MASK]).examples[0].read()
    for missing in (no_data(image), np.isnan(image).all(axis=2), mask == UNKNOWN):
        assert np.argwhere(missing).tolist() == [[0, 0], [2, 3]]
    assert same(given, before)
    assert same(as_rgb(image), RGB * ~no_data(image)[..., None])


@pytest.mark.parametrize("bands", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("dtype", "white"),
    [("?", 2), ("u1", 255), ("u2", 255), ("u2", 4095), ("u2", 65535), ("i8", 2), ("i4", 4095), ("f4", 1), ("f8", 255)],
)
def test_as_rgb_agrees_with_the_plain_scaling(bands, dtype, white):
    array = np.random.default_rng(bands).random((20, 30, bands)) * white
    array = array > 1 if dtype == "?" else array.astype(dtype)
    assert same(as_rgb(as_image(array)), plain_rgb(array))


@pytest.mark.parametrize("array", [RGB - 1.0, RGB * 1000.0])
def test_as_rgb_refuses_what_it_cannot_scale(array):
    with pytest.raises(InputError, match="the image holds values from"):
        as_rgb(as_image(array))


def test_display_is_not_darkened_by_a_hot_pixel():
    image = GREY * np.uint16(16)
    image[0, 0] = 65535
    assert np.abs(for_display(image).astype(int) - GREY)[1:].max() < 10
    assert same(for_display(np.tile(RGB, 2)), RGB)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[0, 0], [np.nan, np.nan], [-7, -7], [-3e38, 3e38], [np.inf, 1e-44]])
def test_display_never_fails(values):
    shown = for_display(np.array(values, np.float32).reshape(1, 2, 1))
    assert (shown.shape, shown.dtype) == ((1, 2, 3), np.uint8)
    assert not shown[0, ~np.isfinite(values)].any()


def test_grey_is_hashed_as_three_equal_bands():
    three = GREY.repeat(3, 2)
    assert pixel_digest(GREY) == hashlib.sha256(b"(16, 24, 3)" + three.tobytes()).hexdigest()[:16]
    content = b"('0000', None, None, (16, 24))" + three.tobytes() + MASK.astype(np.int16).tobytes()
    assert from_arrays([GREY], [MASK]).examples[0].digest().content == hashlib.sha256(content).digest()


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("bands", [1, 2, 3, 4, 5, 16])
def test_a_written_data_set_reads_back_the_same(tmp_path, dtype, bands):
    image = np.random.default_rng(bands).integers(0, 256, (*MASK.shape, bands)).astype(dtype)
    images = [image, np.where(RADIUS[..., None] < 3, np.float32("nan"), image)]
    write_dataset(from_arrays(images, [MASK] * 2), tmp_path)
    assert all(map(same, [example.read()[0] for example in load_dataset(tmp_path).examples], images))
