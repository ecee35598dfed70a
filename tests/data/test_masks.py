import numpy as np
import PIL.Image
import pytest
from twins.plain import COLORS, CSV, NAMES, TXT, coloured, grey, masks_of, paletted, sample, write, write_masks

from sceneparse_jax import limits
from sceneparse_jax.data import Classes, as_classes, from_arrays, load_dataset, read_mask, survey
from sceneparse_jax.errors import InputError

MASK = sample(0)[1]
KNOWN = sample(1, unknown=False)[1]
BINARY = sample(2, classes=2, unknown=False)[1]


def optimised(pixels):
    """A palette of only the colours used, in an order of its own, as PNG optimisers write."""
    return PIL.Image.fromarray(pixels).convert("RGB").quantize(len(np.unique(pixels.reshape(384, -1), axis=0)), 1)


BY_ID = {
    "grey.png": grey,
    "grey.bmp": grey,
    "grey.tif": grey,
    "deep.png": lambda mask: mask.astype(np.uint16),
    "deep255.png": lambda mask: grey(mask).astype(np.uint16),
    "signed.tif": lambda mask: mask.astype(np.int32),
    "float.tif": lambda mask: mask.astype(np.float32),
    "ids.npy": lambda mask: mask,
    "channel.npy": lambda mask: grey(mask)[..., None],
    "palette.png": paletted,
    "palette.bmp": paletted,
    "ramp.png": lambda mask: PIL.Image.fromarray(grey(mask)).convert("P"),
    "grey-rgb.png": lambda mask: np.dstack([grey(mask)] * 3),
    "grey-alpha.png": lambda mask: np.dstack([grey(mask), np.full(mask.shape, 255, np.uint8)]),
}
BY_COLOR = {
    "rgb.png": coloured,
    "rgb.bmp": coloured,
    "rgb.webp": coloured,
    "rgb.npy": coloured,
    "rgba.png": lambda mask: np.dstack([coloured(mask), np.full(mask.shape, 255, np.uint8)]),
    "clear.png": lambda mask: np.dstack([coloured(mask, unknown=(9, 9, 9)), grey(255 * (mask >= 0))]),
    "optimised.png": lambda mask: optimised(coloured(mask)),
}


@pytest.mark.parametrize("kind", BY_ID)
@pytest.mark.parametrize("table", [{}, {"classes_txt": TXT}, {"classes_csv": CSV}], ids=["none", "names", "colours"])
def test_masks_of_ids(tmp_path, kind, table):
    data = load_dataset(write_masks(tmp_path, {kind: BY_ID[kind](MASK)}, **table))
    assert masks_of(data) == [MASK.tolist()]
    assert data.classes.ids == (0, 1, 2)


@pytest.mark.parametrize("kind", BY_COLOR)
def test_masks_of_colours(tmp_path, kind):
    data = load_dataset(write_masks(tmp_path, {kind: BY_COLOR[kind](MASK)}, classes_csv=CSV + "void,0,0,0"))
    assert masks_of(data) == [MASK.tolist()]
    assert data.classes == Classes(NAMES, (0, 1, 2), COLORS)


@pytest.mark.parametrize("seed", range(20))
def test_any_mixture_of_kinds_with_any_ids_and_colours(tmp_path, seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 9))
    ids = rng.choice(254, count, replace=False)
    colors = [tuple(color) for color in rng.integers(1, 256, (count, 3)).tolist()]
    own = np.array([*ids, -1])
    palette = np.zeros((255, 3), int)
    palette[ids] = colors
    forms = [(kind, lambda mask, kind=kind: BY_ID[kind](own[mask])) for kind in BY_ID if "palette" not in kind]
    forms += [("rgb.png", lambda mask: coloured(mask, colors)), ("p.png", lambda mask: paletted(own[mask], palette))]
    forms += [("o.png", lambda mask: optimised(coloured(mask, colors)))]
    truths = [sample(rng, count)[1] for _ in range(6)]
    chosen = [forms[index] for index in rng.integers(len(forms), size=6)]
    rows = "".join(f"{id_},c{k},{r},{g},{b}\n" for k, (id_, (r, g, b)) in enumerate(zip(ids, colors, strict=True)))
    files = {f"{i}{kind}": form(truths[i]) for i, (kind, form) in enumerate(chosen)}
    data = load_dataset(write_masks(tmp_path, files, classes_csv=f"id,name,r,g,b\n{rows}-1,void,0,0,0"))
    assert masks_of(data) == [truth.tolist() for truth in truths]
    assert (data.classes.ids, data.classes.colors) == (tuple(ids), tuple(colors))


def test_a_palette_links_colour_masks_to_a_list_of_names(tmp_path):
    masks = {"a.png": paletted(MASK), "b.png": coloured(KNOWN), "c.png": grey(MASK)}
    data = load_dataset(write_masks(tmp_path, masks, classes_txt=TXT))
    assert masks_of(data) == [MASK.tolist(), KNOWN.tolist(), MASK.tolist()]
    assert data.classes.colors == COLORS


def test_optimised_grey_masks_are_read_by_their_greys(tmp_path):
    data = load_dataset(write_masks(tmp_path, {"a.png": optimised(grey(MASK))}, classes_txt=TXT))
    assert masks_of(data) == [MASK.tolist()]


def test_palettes_that_disagree_are_read_by_colour(tmp_path):
    data = load_dataset(write_masks(tmp_path, {"a.png": paletted(KNOWN), "b.png": paletted(2 - KNOWN, COLORS[::-1])}))
    assert masks_of(data) == [KNOWN.tolist()] * 2
    assert data.classes.colors == COLORS


def test_a_table_of_greys_fits_grey_masks(tmp_path):
    table = "name,r,g,b\nsky,255,255,255\ngrass,0,0,0\nwater,128,128,128"
    data = load_dataset(write_masks(tmp_path, {"a.png": np.uint8([255, 0, 128])[KNOWN]}, classes_csv=table))
    assert masks_of(data) == [KNOWN.tolist()]


@pytest.mark.parametrize("table", [{}, {"classes_txt": "wall\ncrack"}, {"classes_csv": "id,name\n0,wall\n1,crack"}])
def test_0_and_255_alone_are_two_classes(tmp_path, table):
    masks = {"a.png": grey(255 * BINARY), "b.png": BINARY > 0, "c.png": np.dstack([grey(255 * BINARY)] * 3)}
    data = load_dataset(write_masks(tmp_path, masks, **table))
    assert masks_of(data) == [BINARY.tolist()] * 3
    assert data.classes.ids == (0, 255)


def test_0_and_255_are_one_class_only_when_said_to_be(tmp_path):
    write_masks(tmp_path, {"a.png": grey(255 * BINARY)}, classes_txt="wall")
    with pytest.raises(InputError, match="name both, or pass --unknown 255"):
        load_dataset(tmp_path)
    assert masks_of(load_dataset(tmp_path, unknown=255)) == [(-BINARY).tolist()]


def test_0_and_1_beside_0_and_255_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"b\.png holds 0 and 255"):
        load_dataset(write_masks(tmp_path, {"a.png": grey(BINARY), "b.png": grey(255 * BINARY)}))


@pytest.mark.parametrize("ids", [(1, 2, 3), (10, 20, 200), (7, 300, 4000)])
@pytest.mark.parametrize("table", [{}, {"classes_txt": TXT}])
def test_ids_need_not_count_from_0(tmp_path, ids, table):
    data = load_dataset(write_masks(tmp_path, {"a.png": np.uint16([*ids, 65_535])[MASK]}, **table))
    assert (data.classes.ids, masks_of(data)) == (ids, [MASK.tolist()])


@pytest.mark.parametrize("unknown", [0, "0", "other"])
def test_naming_the_unknown_value(tmp_path, unknown):
    data = load_dataset(write_masks(tmp_path, {"a.png": grey(MASK + 1)}, classes_txt="other\n" + TXT), unknown=unknown)
    assert (data.classes.names, data.classes.ids, masks_of(data)) == (NAMES, (1, 2, 3), [MASK.tolist()])


def test_unknown_none_keeps_255_and_void(tmp_path):
    assert load_dataset(write_masks(tmp_path, {"a.png": grey(MASK)}), unknown="none").classes.ids == (0, 1, 2, 255)
    write_masks(tmp_path, {"a.png": grey(KNOWN)}, classes_txt="void\na\nb")
    assert load_dataset(tmp_path).classes.names == ("a", "b")
    assert load_dataset(tmp_path, unknown="none").classes.names == ("void", "a", "b")


@pytest.mark.parametrize("unknown", ["0,0,0", "#000000", (0, 0, 0)])
def test_a_colour_that_the_table_lacks_must_be_named(tmp_path, unknown):
    write_masks(tmp_path, {"a.png": coloured(MASK)}, classes_csv=CSV)
    with pytest.raises(InputError, match=r"a\.png has 96 pixels of colour 0,0,0, .* --unknown 0,0,0"):
        load_dataset(tmp_path)
    assert masks_of(load_dataset(tmp_path, unknown=unknown)) == [MASK.tolist()]


@pytest.mark.parametrize("form", [coloured, paletted])
def test_a_table_of_other_colours_is_reported(tmp_path, form):
    with pytest.raises(InputError, match=r"classes\.csv does not list"):
        load_dataset(write_masks(tmp_path, {"a.png": form(KNOWN, np.array(COLORS)[:, ::-1])}, classes_csv=CSV))


@pytest.mark.parametrize("table", [{}, {"classes_csv": CSV}])
def test_stray_colours_become_unknown_and_are_counted(tmp_path, table):
    pixels, expected = coloured(KNOWN), KNOWN.copy()
    pixels[3, [1, 7, 9]], expected[3, [1, 7, 9]] = [(1, 2, 3), (90, 90, 4), (1, 2, 3)], -1
    _, data, findings = survey(write_masks(tmp_path, {"a.png": pixels}, **table))
    assert masks_of(data) == [expected.tolist()]
    assert findings.warnings[0].startswith("3 pixels of 2 stray edge values")


def test_a_smoothed_binary_mask_has_two_classes(tmp_path):
    disc = np.hypot(*np.ogrid[-100:100, -100:100]) < 60
    smooth = np.asarray(PIL.Image.fromarray(grey(255 * disc)).resize((90, 90), PIL.Image.Resampling.BILINEAR))
    data = load_dataset(write_masks(tmp_path, {"a.png": smooth}))
    assert masks_of(data) == [np.select([smooth == 0, smooth == 255], [0, 1], -1).tolist()]


def test_a_class_one_pixel_wide_is_no_stray(tmp_path):
    mask = 2 * BINARY
    mask[5] = 1
    assert masks_of(load_dataset(write_masks(tmp_path, {"a.png": grey(mask)}))) == [mask.tolist()]


def test_jpeg_masks_are_matched_to_the_table_or_refused(tmp_path):
    truth = sample(0, unknown=False, cell=21)[1]
    write_masks(tmp_path, {"a.jpg": coloured(truth)})
    with pytest.raises(InputError, match=r"a\.jpg is a JPEG, whose compression"):
        load_dataset(tmp_path)
    mask = load_dataset(write(tmp_path, {"classes.csv": CSV})).examples[0].read()[1]
    assert (mask >= 0).mean() > 0.85
    assert (mask == truth)[mask >= 0].all()
    with pytest.raises(InputError, match="near no colour"):
        load_dataset(write_masks(tmp_path, {"a.jpg": grey(truth)}))


@pytest.mark.parametrize(
    ("masks", "table", "message"),
    [
        ({"a.png": grey(sample(0, 5)[1])}, {"classes_txt": TXT}, r"a\.png has \d+ pixels of id [34], which"),
        ({"a.png": coloured(KNOWN)}, {"classes_txt": TXT}, "gives no colours"),
        ({"a.png": coloured(KNOWN), "b.png": grey(KNOWN)}, {}, r"b\.png holds ids and .*a\.png holds colours"),
        ({"a.png": coloured(KNOWN)}, {"classes_csv": CSV + "lake,200,10,140"}, "to 'water' and 'lake'"),
        ({"a.png": grey(MASK * 0 - 1)}, {"classes_txt": TXT}, "every pixel of every mask"),
        ({"a.npy": KNOWN / 2}, {}, r"a\.npy holds fractions"),
        ({"a.npy": KNOWN.astype(object)}, {}, r"a\.npy is not a plain NumPy array"),
        ({"a.npy": KNOWN * 70_000}, {}, "outside the limit"),
        ({"a.png": sample(0, cell=50)[0]}, {}, "looks like a photograph"),
        ({"a.npy": np.arange(limits.MAX_CLASSES + 1)[None]}, {}, "1,025 classes are over the limit"),
    ],
)
def test_masks_that_cannot_be_right(tmp_path, masks, table, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write_masks(tmp_path, masks, **table))


def test_one_mask_of_known_classes(tmp_path):
    write(tmp_path, {"ids.png": grey(MASK), "rgb.png": coloured(KNOWN), "other.png": paletted(MASK, COLORS[::-1])})
    classes = Classes(NAMES, (0, 1, 2), COLORS)
    for name, expected in (("ids.png", MASK), ("rgb.png", KNOWN), ("other.png", MASK)):
        assert np.array_equal(read_mask(tmp_path / name, classes), expected)
    with pytest.raises(InputError, match="id 2"):
        read_mask(tmp_path / "ids.png", as_classes(["a", "b"]))


def test_arrays_are_read_as_files_are():
    image = sample(0)[0]
    masks = [MASK, grey(MASK), paletted(MASK), MASK * 0 - 1]
    data = from_arrays([image, image.tolist(), PIL.Image.fromarray(image), image], masks, NAMES, groups=[1, 1, 2, 2])
    assert masks_of(data) == [MASK.tolist()] * 3 + [(MASK * 0 - 1).tolist()]
    assert all(np.array_equal(example.read()[0], image) for example in data.examples)
    assert [example.group for example in data.examples] == ["1", "1", "2", "2"]
    image[:] = 0
    assert data.examples[0].read()[0].any()


@pytest.mark.parametrize(
    ("masks", "options", "message"),
    [
        ([], {}, "1 images and 0 masks"),
        ([MASK[1:]], {}, "mask 0 has the shape"),
        ([MASK], {"splits": ["dev"]}, "'dev'"),
        ([MASK], {"classes": "sky"}, "list of names"),
        ([MASK], {"classes": ["a", "a", "b"]}, "'a' twice"),
        ([MASK], {"unknown": "nothing"}, "--unknown is 'nothing'"),
    ],
)
def test_bad_arrays(masks, options, message):
    with pytest.raises(InputError, match=message):
        from_arrays([sample(0)[0]], masks, **options)
