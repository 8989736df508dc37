// Names and reasons come from files, so they reach the page only as text nodes.
"use strict";

const LONGEST_SCALE_BAR_PX = 180;
const byId = (id) => document.getElementById(id);
const viewer = OpenSeadragon({
  element: byId("stage"),
  drawer: "canvas",
  showNavigationControl: false,
  maxZoomPixelRatio: 4,
  animationTime: 0.4,
  // Tiles come from this machine, so coarser ones need not stand in for them.
  immediateRender: true,
});
// The slide on show: its description, and for each layer its checkbox and image.
let current = null;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function fetchJson(route) {
  const response = await fetch(route);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function addNote(text) {
  const notes = byId("notes");
  if (!notes.textContent.includes(text)) notes.append(element("p", {}, text));
}

// OpenSeadragon counts levels from the coarsest, and wsiseg from the finest.
function tileSource(image, route, isLayer) {
  return {
    width: image.width,
    height: image.height,
    tileSize: image.tile,
    minLevel: 0,
    maxLevel: image.levels - 1,
    getTileUrl: (level, column, row) => `${route}/${image.levels - 1 - level}/${column}/${row}`,
    hasTransparency: () => isLayer,
  };
}

function applyOpacity() {
  for (const { checkbox, tiles } of current?.layers ?? []) {
    tiles?.setOpacity(checkbox.checked ? byId("opacity").valueAsNumber : 0);
  }
}

function addLayer(scene, layer, route) {
  const checkbox = element("input", { type: "checkbox", checked: layer.shown, onchange: applyOpacity });
  const legend = layer.legend.map(({ name, colour }) =>
    element("p", {}, element("span", { className: "swatch", style: `background: ${colour}` }), name));
  byId("layers").append(element("label", {}, checkbox, " ", layer.name), ...legend);
  layer.checkbox = checkbox;
  viewer.addTiledImage({
    tileSource: tileSource(scene.image, route, true),
    opacity: 0,
    success: ({ item }) => {
      layer.tiles = item;
      applyOpacity();
    },
  });
}

function drawScaleBar() {
  if (!current?.image) return;
  const { width, mpp } = current.image;
  // Without a pixel size, the bar counts the image's own pixels.
  const shown = viewer.viewport.getBounds(true).width * width * (mpp ?? 1);
  const umPerPx = shown / byId("stage").clientWidth;
  const longest = umPerPx * LONGEST_SCALE_BAR_PX;
  const power = 10 ** Math.floor(Math.log10(longest));
  const um = [5, 2, 1].find((digit) => digit * power <= longest) * power;
  byId("scale-bar").style.width = `${um / umPerPx}px`;
  const [length, unit] = !mpp ? [um, "px"] : um >= 1000 ? [um / 1000, "mm"] : [um, "µm"];
  byId("scale-length").textContent = `${+length.toPrecision(1)} ${unit}`;
}

async function show(index, name) {
  // Nothing of the last slide may stay under the new one's name.
  current = null;
  viewer.close();
  for (const id of ["status", "notes", "layers"]) byId(id).replaceChildren();
  byId("controls").hidden = byId("scale").hidden = true;
  byId("name").textContent = name;
  const route = `slides/${index}`;
  const scene = await fetchJson(route);
  if (current || byId("slides").selectedIndex !== index) return;
  current = scene;
  const status = scene.status.replaceAll("_", " ");
  byId("status").textContent = `Status: ${status}${scene.reason && ` (${scene.reason})`}`;
  scene.notes.forEach(addNote);
  if (!scene.image) return;
  byId("controls").hidden = byId("scale").hidden = false;
  viewer.addTiledImage({
    tileSource: tileSource(scene.image, `${route}/image`, false),
    success: () => {
      viewer.viewport.goHome(true);
      drawScaleBar();
    },
  });
  scene.layers.forEach((layer, n) => addLayer(scene, layer, `${route}/layers/${n}`));
}

async function start() {
  const slides = await fetchJson("slides");
  const chooser = byId("slides");
  for (const { name, status } of slides) {
    chooser.add(new Option(status === "done" ? name : `${name} (${status.replaceAll("_", " ")})`));
  }
  chooser.hidden = slides.length === 1;
  chooser.selectedIndex = Math.max(0, slides.findIndex(({ status }) => status !== "failed"));
  chooser.onchange = () => show(chooser.selectedIndex, slides[chooser.selectedIndex].name).catch(fail);
  chooser.onchange();
}

function fail(error) {
  addNote(`This cannot be shown: ${error.message}`);
}

function zoomBy(factor) {
  viewer.viewport.zoomBy(factor).applyConstraints();
}

byId("opacity").oninput = applyOpacity;
byId("zoom-in").onclick = () => zoomBy(2);
byId("zoom-out").onclick = () => zoomBy(0.5);
byId("home").onclick = () => viewer.viewport.goHome();
viewer.addHandler("viewport-change", drawScaleBar);
viewer.addHandler("after-resize", drawScaleBar);
// A layer that failed to load would otherwise look like one that found nothing.
viewer.addHandler("tile-load-failed", ({ tiledImage }) => {
  if (viewer.world.getIndexOfItem(tiledImage) < 0) return;
  addNote("Some tiles could not be loaded, so the picture is incomplete. Is `wsiseg view` still running?");
});
start().catch(fail);
