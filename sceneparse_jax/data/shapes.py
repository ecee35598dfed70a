"""Data sets annotated with shapes rather than masks."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from sceneparse_jax.data import coco, labelme
from sceneparse_jax.data.classes import Entry, Table, checked, means_background
from sceneparse_jax.data.findings import Findings, some
from sceneparse_jax.data.folders import Finder, fold_case, split_named_in
from sceneparse_jax.data.masks import Raw
from sceneparse_jax.data.pairs import Pair, Placed, is_image, place
from sceneparse_jax.data.text import read_json
from sceneparse_jax.errors import InputError

Size = tuple[int, int]


class Shapes:
    """Gathers labelme and COCO files, and finds the images that they describe."""

    def __init__(self, images: Sequence[Placed], top: Path, findings: Findings) -> None:
        self.found: list[tuple[Pair, Callable[[Mapping[str, int], Size], Raw]]] = []
        self._labels: dict[str, tuple[int | None, Path]] = {}  # each one's own id, and a file that uses it
        self.formats: set[str] = set()
        self.documents: set[Path] = set()
        self._images = [image for image in images if is_image(image.path)]
        self._finder = Finder(image.path.parts for image in self._images)
        self._beside = {image.path.with_suffix(""): image for image in self._images}
        self._annotated: dict[Path, Path] = {}
        self._top = top
        self._findings = findings

    def add(self, path: Path) -> None:
        document = read_json(path)
        if labelme.is_labelme(document):
            self.formats.add("labelme")
            self.documents.add(path)
            # The file beside it comes first: imagePath is stale once the two have been renamed.
            image = self._beside.get(path.with_suffix(""))
            image = image or self._find(str(document.get("imagePath")), path, None, bool(document.get("imageData")))
            for name in labelme.labels(path, document):
                self._labels.setdefault(name, (None, path))
            self._keep(image, path, functools.partial(labelme.draw, path))
        elif coco.is_coco(document):
            self.formats.add("COCO")
            self.documents.add(path)
            names, records = coco.parse(path, document)
            for id_, name in sorted(names.items()):
                self._labels.setdefault(name, (id_, path))
            split = split_named_in(path.stem) or place([path], self._top)[0].split
            for record in records:
                with self._findings.collecting():
                    image = self._find(record.file_name, path, split)
                    draw = functools.partial(coco.draw, path, record)
                    self._keep(image._replace(split=split or image.split), path, draw)

    def number(self, table: Table | None) -> tuple[Table, dict[str, int]]:
        """The class table, and the id to draw each label in. COCO's own ids are kept; other labels count from 1."""
        if table is None:
            ids = {"__ignore__": -1} if "__ignore__" in self._labels else {}
            for name, (own, _) in self._labels.items():
                if own is not None and own not in ids.values():
                    ids.setdefault(name, own)
            for name in sorted(self._labels.keys() - ids.keys()):
                free = means_background(name) and 0 not in ids.values()
                ids[name] = 0 if free else max([0, *ids.values()]) + 1
            entries = sorted(map(Entry, ids, ids.values()), key=lambda entry: entry.id)
            return checked(Table(f"the annotations in {self._top}", tuple(entries), numbered=True)), ids
        listed = {"__ignore__": -1} | {fold_case(name): id_ for name, id_, _ in table.entries}
        listed |= {name: id_ for name, id_, _ in table.entries}
        ids = {}
        for name, (_, path) in self._labels.items():
            if (id_ := listed.get(name, listed.get(fold_case(name)))) is None:
                raise InputError(
                    f"{path} has the label {name!r}, which {table.source} does not list: add it or correct it"
                )
            ids[name] = id_
        return table._replace(numbered=True), ids

    def report_unused(self) -> None:
        if unused := [image.path for image in self._images if image.path not in self._annotated]:
            self._findings.warnings.append(f"left out for having no annotation: {some(unused)}")

    def _find(self, mention: str, path: Path, split: str | None, embedded: bool = False) -> Placed:
        matches = [self._images[index] for index in self._finder.find(mention, path.parts, split)]
        if len(matches) == 1 and not (embedded and matches[0].path.stem != path.stem):
            return matches[0]
        if embedded:
            return place([path], self._top, unwrap=False)[0]
        if matches:
            raise InputError(f"{path} names {mention!r}, which fits {some([m.path for m in matches])}: pass --images")
        raise InputError(f"{path} names the image {mention!r}, which is not in the data set's folder: put it there")

    def _keep(self, image: Placed, path: Path, draw: Callable[[Mapping[str, int], Size], Raw]) -> None:
        if image.path in self._annotated:
            raise InputError(f"{image.path} is annotated in {self._annotated[image.path]} and in {path}: pass --masks")
        self._annotated[image.path] = path
        self.found.append((Pair(image, path), draw))
