import base64
import pickle

import numpy as np
import pycocotools.mask
import pytest
from twins.plain import NAMES, TXT, grey, masks_of, sample, write

from sceneparse_jax.data import load_dataset
from sceneparse_jax.errors import InputError

IMAGE, MASK = sample(0)
CELLS = [(x, y, int(MASK[y, x])) for y in range(0, 16, 4) for x in range(0, 24, 4) if MASK[y, x] >= 0]


def labelme(shapes, image="a.png", **fields):
    shapes = [
        {"label": label, "shape_type": kind, "points": points, **dict(more)} for label, kind, points, *more in shapes
    ]
    return {"shapes": shapes, "imagePath": image, "imageData": None, "imageHeight": 16, "imageWidth": 24, **fields}


def squares(kind="rectangle"):
    corners = [(3, 3), (0, 0)] if kind == "rectangle" else [(0, 0), (3, 0), (3, 3), (0, 3)]
    return [(NAMES[k], kind, [(x + dx, y + dy) for dx, dy in corners]) for x, y, k in CELLS]


def coco(segmentations, file_name="a.png", ids=(1, 2, 3), size=(16, 24)):
    return {
        "images": [{"id": 7, "file_name": file_name, "height": size[0], "width": size[1]}],
        "categories": [{"id": id_, "name": name} for id_, name in zip(ids, NAMES, strict=True)],
        "annotations": [{"id": 1, "image_id": 7, "category_id": ids[k], "segmentation": s} for k, s in segmentations],
    }


def compressed(inside):
    rle = pycocotools.mask.encode(np.asfortranarray(inside, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def counted(inside):
    changes = np.flatnonzero(np.diff(inside.T.ravel(), prepend=False))
    return {"size": list(inside.shape), "counts": np.diff([0, *changes, inside.size]).tolist()}


POLYGONS = [(k, [[x, y, x + 4, y, x + 4, y + 4, x, y + 4]]) for x, y, k in CELLS]


@pytest.mark.parametrize(
    "document",
    [
        labelme(squares()),
        labelme(squares("polygon"), image="C:\\old\\renamed.png", imageHeight=None, imageWidth=None),
        coco(POLYGONS),
        coco([(k, compressed(k == MASK)) for k in range(3)]),
        coco([(k, counted(k == MASK)) for k in range(3)]),
    ],
)
def test_shapes_give_the_plain_mask(tmp_path, document):
    write(tmp_path, {"a.png": IMAGE, "a.json": document})
    data = pickle.loads(pickle.dumps(load_dataset(tmp_path, classes=NAMES, unlabelled="unknown")))
    assert (data.classes.names, masks_of(data)) == (NAMES, [MASK.tolist()])
    data = load_dataset(tmp_path)
    assert (data.classes.names[0], data.classes.ids) == ("background", (0, 1, 2, 3))
    assert np.array_equal(
        np.array(data.classes.names)[data.examples[0].read()[1]], np.array([*NAMES, "background"])[MASK]
    )


def test_labelme_order_ignore_and_its_list_of_labels(tmp_path):
    shapes = [("grass", "rectangle", [(0, 0), (9, 9)]), ("Sky ", "circle", [(9, 9), (9, 12)])]
    shapes += [("__ignore__", "rectangle", [(0, 0), (1, 1)]), ("water", "point", [(22, 2)])]
    write(tmp_path, {"a.png": IMAGE, "a.json": labelme(shapes), "labels.txt": "__ignore__\n_background_\n" + TXT})
    mask = load_dataset(tmp_path).examples[0].read()[1]
    assert [mask[1, 1], mask[2, 2], mask[9, 9], mask[9, 12], mask[9, 13], mask[4, 20]] == [-1, 2, 1, 1, 0, 3]
    with pytest.raises(InputError, match=r"a\.json has the label 'grass', which .* does not list"):
        load_dataset(tmp_path, classes=["sky", "water"])


def test_labelme_with_the_image_and_a_mask_inside_the_file(tmp_path):
    write(tmp_path, {"image.png": IMAGE, "part.png": grey(MASK[2:9, 3:12] == 1)})
    image, part = (base64.b64encode((tmp_path / name).read_bytes()).decode() for name in ("image.png", "part.png"))
    write(tmp_path, {"data/a.json": labelme([("sky", "mask", [(3, 2), (11, 8)], ("mask", part))], imageData=image)})
    image, mask = load_dataset(tmp_path / "data").examples[0].read()
    assert np.array_equal(image, IMAGE)
    assert np.array_equal(mask, np.pad(MASK[2:9, 3:12] == 1, ((2, 7), (3, 12))))


def test_labelme_in_a_folder_of_its_own(tmp_path, caplog):
    document = labelme(squares(), "..\\images\\a.png")
    write(tmp_path, {"images/a.png": IMAGE, "images/later.png": IMAGE, "annotations/a.json": document})
    assert [example.name for example in load_dataset(tmp_path).examples] == ["a"]
    assert "later.png" in caplog.text


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("seed", range(10))
def test_coco_agrees_with_pycocotools(tmp_path, seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 200, 2).tolist()
    polygons = [rng.uniform(-10, 210, 2 * rng.integers(3, 9)).tolist() for _ in range(2)]
    speckles = rng.random(size) < rng.choice([0.001, 0.3])
    expected = pycocotools.mask.decode(pycocotools.mask.frPyObjects(polygons, *size)).any(axis=2) * 1
    expected[speckles] = 3
    document = coco([(0, polygons), (2, compressed(speckles))], size=size)
    data = load_dataset(write(tmp_path, {"a.png": np.zeros(size, np.uint8), "a.json": document}))
    assert np.array_equal(np.array(data.classes.ids)[data.examples[0].read()[1]], expected)


@pytest.mark.parametrize(
    ("image", "document"),
    [("{}2017/a.png", "annotations/instances_{}2017.json"), ("{}/a.png", "{}/_annotations.coco.json")],
)
def test_coco_splits_with_their_own_ids(tmp_path, image, document):
    for split, ids, pixels in (("train", (1, 2, 3), IMAGE), ("val", (3, 1, 2), ~IMAGE)):
        write(tmp_path, {image.format(split): pixels, document.format(split): coco(POLYGONS, ids=ids)})
    data = load_dataset(tmp_path, unlabelled="unknown")
    assert [(example.name, example.split) for example in data.examples] == [("train/a", "train"), ("val/a", "val")]
    assert masks_of(data) == [MASK.tolist()] * 2
    assert np.array_equal(data.examples[1].read()[0], ~IMAGE)


def test_a_flag_chooses_between_two_coco_files(tmp_path):
    write(tmp_path, {"images/default/a.png": IMAGE, "new.json": coco(POLYGONS), "old.json": coco(POLYGONS[:1])})
    with pytest.raises(InputError, match="pass --masks"):
        load_dataset(tmp_path)
    assert masks_of(load_dataset(tmp_path, masks="new.json", unlabelled="unknown")) == [MASK.tolist()]


@pytest.mark.parametrize("mention", ["../secret.png", "..\\secret.png", "{}/secret.png"])
@pytest.mark.parametrize("form", [lambda path: coco(POLYGONS, path), lambda path: labelme(squares(), path)])
def test_no_path_in_a_file_leads_out_of_the_folder(tmp_path, mention, form):
    write(tmp_path, {"secret.png": IMAGE, "data/other.png": IMAGE, "data/a.json": form(mention.format(tmp_path))})
    with pytest.raises(InputError, match="not in the data set's folder"):
        load_dataset(tmp_path / "data")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{"shapes": [', "not valid JSON"),
        (labelme([("sky", "cuboid", [(0, 0)])]), "'cuboid' is not known"),
        (labelme([("sky", "polygon", [(0, 0), (1, 1e12), (2, 2)])]), "far outside"),
        (labelme([(None, "point", [(0, 0)])]), "None is not a name"),
        (labelme([("sky", "polygon", None)]), "not valid labelme"),
        (labelme(squares(), imageHeight=10**6, imageWidth=10**6), "over the limit"),
        (labelme(squares(), imageHeight=32, imageWidth=48), "is 48 x 32"),
        (coco([(0, [])]), "not boxes"),
        (coco([(0, [[0, 0, 1, 1e12, 2, 2]])]), "far outside"),
        (coco([(0, {"size": [16, 24], "counts": "11"})]), "does not have 24 x 16 pixels"),
        (coco([(0, {"size": [16, 24], "counts": [10**12]})]), "does not have 24 x 16 pixels"),
        (coco(POLYGONS, size=(10**6, 10**6)), "over the limit"),
        (coco(POLYGONS) | {"categories": []}, "not listed"),
    ],
)
def test_bad_annotations_name_their_file(tmp_path, document, message):
    with pytest.raises(InputError, match=rf"a\.json.*{message}"):
        load_dataset(write(tmp_path, {"a.png": IMAGE, "a.json": document}))
