import dataclasses
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from twins.parses import CLASSES, stripes

from sceneparse_jax.report import gallery
from sceneparse_jax.report.reports import Labelled, write_predictions

MARKUP = '</script><img id="injected" src=x> "空" &amp;'
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)

# Uses the page as a reader would, then leaves what it saw in the title.
VISIT = """<script>
const errors = [];
addEventListener("error", (event) => errors.push(event.message));
const get = (selector) => document.querySelector(selector);
const colorAt = (id, y) => {
  const canvas = get(`#${id} canvas`);
  const [r, g, b] = canvas.getContext("2d").getImageData(canvas.width / 2, y * canvas.height, 1, 1).data;
  return [r, g, b];
};
show(1).then(() => {
  const seen = { errors, name: get("#name").firstChild.data, injected: !!get("#injected"), tree: [] };
  for (const step of [0, 1, 2, 3]) {
    get("#step").value = step;
    get("#step").dispatchEvent(new Event("input"));
    seen.tree.push(colorAt("tree", 7 / 8));
  }
  get(".sortable th:nth-child(2) button").click();
  get(".sortable th:nth-child(2) button").click();
  seen.largest = get(".sortable td").textContent.trim();
  seen.labels = colorAt("labels", 7 / 8);
  seen.before = colorAt("before", 7 / 8);
  seen.change = [...get("#changes tbody tr").cells].map((cell) => cell.textContent);
  seen.overflow = document.documentElement.scrollWidth > innerWidth;
  document.title = JSON.stringify(seen);
});
</script>"""


def write(path, count):
    parse = stripes(dataclasses.replace(CLASSES, names=("sky", MARKUP, "water")))
    images = [Labelled(f"{MARKUP}{i}", "a b#.jpg", parse.cover, i / count, 1, parse.scene) for i in range(count)]
    cards = gallery.worst(parse.card(image.name, image.confidence) for image in reversed(images))
    write_predictions(path, MARKUP, images, parse.classes, cards, {})
    return path.read_text(encoding="utf-8")


def test_a_page_is_self_contained_and_details_only_the_worst(tmp_path):
    page = write(tmp_path / "report.html", 1000)
    assert set(re.findall(r'(?:src|href)="([^"]*)"', page)) == {"./a%20b%23.jpg"}
    assert "<img id=" not in page
    cards = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])["cards"]
    assert [card["name"] for card in cards] == [f"{MARKUP}{i}" for i in range(gallery.SHOWN)]
    assert page.count("<a href") == 1000


def test_names_stay_text_in_a_notebook():
    fragment = stripes(dataclasses.replace(CLASSES, names=("sky", MARKUP, "water")))._repr_html_()
    assert "<img id=" not in fragment
    assert MARKUP in html.unescape(fragment)


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")
def test_the_page_works_in_a_narrow_browser(tmp_path):
    path = tmp_path / "report.html"
    path.write_text(write(path, 3).replace("</body>", VISIT + "</body>"), encoding="utf-8")
    options = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    options += " --disable-component-update --window-size=500,800 --virtual-time-budget=20000 --dump-dom"
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = [CHROMIUM, *options.split(), *["--no-sandbox"] * as_root, f"--user-data-dir={tmp_path / 'profile'}"]
    page = subprocess.run([*command, path.as_uri()], capture_output=True, check=True, timeout=300).stdout.decode()
    blue, green, red = np.array(CLASSES.colors).tolist()
    assert json.loads(html.unescape(re.search("<title>(.*?)</title>", page)[1])) == {
        "errors": [],
        "name": f"{MARKUP}1",
        "injected": False,
        "tree": [blue, red, green, blue],
        "largest": "■water",
        "labels": red,
        "before": blue,
        "change": ["■sky", "■water", f"sky never below {MARKUP}", "25.0%", "3"],
        "overflow": False,
    }
