// Draws one image at a time, from its map of regions and a few numbers per region (see gallery.py).
const { names, colors, quality, cards } = JSON.parse(document.getElementById("gallery").textContent);
const byId = (id) => document.getElementById(id);
const DARK = [0, 0, 0], RED = [255, 45, 60], CYAN = [0, 255, 255], WHITE = [255, 255, 255];
const className = (label) => names[label] ?? "unknown";
const classColor = (label) => colors[label] ?? DARK;
const percent = (share) => (share < 0.0005 ? "< 0.1%" : `${(100 * share).toFixed(1)}%`);
let card, regions, truth, wanted, timer;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children); // strings become text nodes, never markup
  return node;
}

function labelled(label) {
  const swatch = element("span", { className: "swatch" }, "■");
  swatch.style.color = `rgb(${classColor(label)})`;
  return [swatch, className(label)];
}

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Int16Array(await new Response(stream).arrayBuffer());
}

// Tints a panel. `areaAt(pixel)` numbers its areas; `style(area)` gives one's fill, alpha and bold outline.
function paint(id, areaAt, style) {
  const [height, width] = card.size;
  const zoom = Math.max(1, Math.floor(640 / Math.max(height, width))); // keeps outlines thin on small images
  const canvas = Object.assign(byId(id).querySelector("canvas"), { width: width * zoom, height: height * zoom });
  const picture = new ImageData(canvas.width, canvas.height), pixels = new Uint32Array(picture.data.buffer);
  const tint = byId("tint").value / 100, areas = regions.map((_, pixel) => areaAt(pixel));
  const rgba = (color, alpha) => new Uint32Array(Uint8ClampedArray.of(...color, 255 * alpha).buffer)[0];
  const edge = rgba(WHITE, tint), inks = new Map();
  for (const area of new Set(areas)) {
    const { fill, alpha = 1, outline } = style(area);
    inks.set(area, [rgba(fill, tint * alpha), outline && rgba(outline, 1)]);
  }
  const source = (place, end) => Math.min(Math.max((place / zoom) | 0, 0), end - 1);
  const at = (x, y) => areas[source(y, height) * width + source(x, width)];
  for (let y = 0, offset = 0, area, ink; y < height * zoom; y++) {
    for (let x = 0; x < width * zoom; x++) {
      if (area !== at(x, y)) ink = inks.get((area = at(x, y)));
      const bold = ink[1] && (at(x - 3, y) !== area || at(x + 3, y) !== area || at(x, y - 3) !== area || at(x, y + 3) !== area);
      pixels[offset++] = bold ? ink[1] : at(x + 1, y) !== area || at(x, y + 1) !== area ? edge : ink[0];
    }
  }
  canvas.getContext("2d").putImageData(picture, 0, 0);
}

const labelAt = (pixel) => card.labels[regions[pixel]];
const changed = (region) => card.before[region] !== card.labels[region];
const cause = (region) => card.rules[region] ?? "smoothing";
const tinted = (label) => ({ fill: classColor(label) });
const nodeLabel = (node) => card.before[node] ?? card.merges[node - card.before.length][2];

const panels = {
  labels: () => paint("labels", labelAt, tinted),
  truth: () => paint("truth", (pixel) => truth[pixel], tinted),
  errors: () =>
    paint("errors", (pixel) => +(truth[pixel] >= 0 && truth[pixel] !== labelAt(pixel)), (wrong) =>
      wrong ? { fill: RED, alpha: 1.5 } : { fill: WHITE, alpha: 0.5 }),
  // Unchanged regions of one class form one area, numbered below zero.
  before: () =>
    paint("before", (pixel) => (changed(regions[pixel]) ? regions[pixel] : ~labelAt(pixel)), (area) =>
      area < 0 ? tinted(~area) : { ...tinted(card.before[area]), outline: area in card.rules ? RED : CYAN }),
  confidence: () =>
    paint("confidence", (pixel) => Math.round(card.confidence[regions[pixel]] / 10), (tenths) => {
      const doubt = 1 - tenths / 10;
      return { fill: [20 + 235 * Math.min(2 * doubt, 1), 20 + 220 * doubt, 80 - 40 * doubt], alpha: 1.35 };
    }),
  tree: () => {
    const count = card.labels.length, step = +byId("step").value;
    const top = Array.from({ length: count + step }, (_, node) => node);
    for (let merge = step - 1; merge >= 0; merge--) {
      for (const child of card.merges[merge].slice(0, 2)) top[child] = top[count + merge];
    }
    const newest = step ? count + step - 1 : null;
    paint("tree", (pixel) => top[regions[pixel]], (node) => ({ ...tinted(nodeLabel(node)), outline: node === newest && CYAN }));
    byId("merge").textContent = step
      ? `Merge ${step} of ${card.merges.length}: ${className(nodeLabel(newest))}, score ${card.merges[step - 1][3]}`
      : `${count} regions, none merged`;
    drawBranches(step);
  },
};

// The tree itself: leaves along the bottom, and each merge at the height of its turn.
function drawBranches(step) {
  const canvas = byId("branches"), pen = canvas.getContext("2d"), count = card.labels.length;
  const places = [];
  let leaves = 0;
  const place = (node) => {
    const merge = card.merges[node - count];
    const x = merge ? (place(merge[0]) + place(merge[1])) / 2 : (leaves++ + 0.5) / count;
    places[node] = [x * canvas.width, (1 - Math.max(node - count + 1, 0) / count) * (canvas.height - 4) + 2];
    return x;
  };
  place(count + card.merges.length - 1);
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.lineWidth = 2;
  card.merges.forEach((merge, index) => {
    const [x, y] = places[count + index];
    pen.globalAlpha = index < step ? 1 : 0.2;
    for (const child of merge.slice(0, 2)) {
      pen.strokeStyle = `rgb(${classColor(nodeLabel(child))})`;
      pen.stroke(new Path2D(`M${places[child]} V${y} H${x}`));
    }
  });
}

function drawPanels() {
  const known = { labels: true, truth, errors: truth, before: card.before, confidence: card.before, tree: card.merges };
  for (const [id, draw] of Object.entries(panels)) {
    byId(id).hidden = !known[id];
    if (known[id]) draw();
  }
}

function listClassesAndChanges() {
  const shares = card.labels.map(() => 0), cover = new Map(), changes = new Map();
  for (const region of regions) shares[region] += 1 / regions.length;
  for (const label of new Set([...(truth ?? []), ...(card.before ?? [])])) if (label >= 0) cover.set(label, 0);
  card.labels.forEach((label, region) => {
    if (shares[region]) cover.set(label, (cover.get(label) ?? 0) + shares[region]);
    if (!card.before || !changed(region)) return;
    const key = JSON.stringify([card.before[region], label, cause(region)]);
    changes.set(key, [...(changes.get(key) ?? []), region]);
  });
  const entries = [...cover].sort((a, b) => b[1] - a[1]).map(([label, share]) =>
    element("li", {}, ...labelled(label), element("span", { className: "note" }, share ? ` ${percent(share)}` : "")));
  byId("legend").replaceChildren(...entries);

  const area = (group) => group.reduce((sum, region) => sum + shares[region], 0);
  const groups = [...changes.values()].sort((a, b) => (b[0] in card.rules) - (a[0] in card.rules) || area(b) - area(a));
  const rows = groups.map((group) => {
    const [first] = group;
    const cells = [labelled(card.before[first]), labelled(card.labels[first]), [cause(first)], [percent(area(group))], [group.join(", ")]];
    return element("tr", {}, ...cells.map((cell) => element("td", {}, ...cell)));
  });
  byId("changes").querySelector("tbody").replaceChildren(...rows);
  byId("changes").hidden = !rows.length;
}

function play(on) {
  clearInterval(timer);
  const slider = byId("step"), stride = Math.ceil(slider.max / 100);
  if (on && slider.value === slider.max) slider.value = 0;
  byId("play").textContent = on ? "Pause" : "Play";
  timer = on && setInterval(() => {
    slider.value = +slider.value + stride;
    panels.tree();
    if (slider.value === slider.max) play(false);
  }, 80);
}

async function show(index) {
  const next = (wanted = cards[index]);
  const maps = await Promise.all([unpack(next.regions), next.truth && unpack(next.truth)]);
  if (next !== wanted) return; // a later click overtook this one
  play(false);
  [card, regions, truth] = [next, ...maps];
  [...byId("strip").children].forEach((button, other) => (button.ariaCurrent = other === index));
  const facts = ` ${quality} ${card.quality}${card.scene ? ` · scene: ${card.scene}` : ""}`;
  byId("name").replaceChildren(card.name, element("span", { className: "note" }, facts));
  for (const photo of document.querySelectorAll(".stage img")) photo.src = card.photo;
  byId("step").max = card.merges?.length ?? 0;
  byId("step").value = Math.floor(0.8 * byId("step").max);
  drawPanels();
  listClassesAndChanges();
}

function describePixel(event) {
  const [height, width] = card.size, box = event.target.getBoundingClientRect();
  const within = (share, size) => Math.min(Math.max(Math.floor(share * size), 0), size - 1);
  const pixel = within(event.offsetY / box.height, height) * width + within(event.offsetX / box.width, width);
  const region = regions[pixel], facts = [className(card.labels[region])];
  if (card.before) facts.push(`${card.confidence[region]}% sure`, `region ${region}`);
  if (card.before && changed(region)) facts.push(`was ${className(card.before[region])} (${cause(region)})`);
  if (truth) facts.push(`truth: ${className(truth[pixel])}`);
  Object.assign(byId("pointer"), { textContent: facts.join(" · "), hidden: false });
}

cards.forEach((each, index) => {
  const picture = element("img", { src: each.thumbnail, alt: each.name });
  byId("strip").append(element("button", { title: each.name, onclick: () => show(index) }, picture, each.quality));
});
for (const canvas of document.querySelectorAll(".stage canvas")) {
  canvas.onpointermove = canvas.onclick = describePixel;
  canvas.onmouseleave = () => (byId("pointer").hidden = true);
}
byId("tint").oninput = drawPanels;
byId("step").oninput = () => (play(false), panels.tree());
byId("play").onclick = () => play(!timer);
show(0);
