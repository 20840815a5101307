// A group's graph in SVG. It is built once, and states are then changed in place.
import { h } from "./dom.js";
import { panZoom } from "./panzoom.js";

const WIDTH = 184, HEIGHT = 48, COLUMN = 236, ROW = 62, TITLE = 24;
const STUCK = new Set(["failed", "cancelled"]);

const shorten = (title) => {
  const letters = [...title];
  return letters.length > TITLE ? `${letters.slice(0, 13).join("")}…${letters.slice(14 - TITLE).join("")}` : title;
};

export class Drawing {
  nodes = new Map();
  layer = h("g");
  svg = h("svg.drawing", { tabindex: 0, "aria-label": "The graph. Arrows pan it, and plus and minus zoom." }, this.layer);
  camera = panZoom(this.svg, this.layer);
  lit = [];

  constructor(onSelect) {
    const pick = (event) => onSelect(event.target.closest(".node")?.dataset.id);
    this.svg.onclick = (event) => this.camera.dragged() || pick(event);
    this.svg.onkeyup = (event) => event.key === "Enter" && pick(event);
  }

  build({ tasks, edges, places }) {
    this.places = places;
    this.needs = Map.groupBy(edges, ([, to]) => to);
    this.nodes = new Map(tasks.map((task) => [task.id, { ...task, ...this.node(task) }]));
    this.path = h("path.cause");
    const junctions = Object.keys(places).filter((id) => id.endsWith(":start")).map((id) => {
      const [x, y] = this.at(id);
      return h("circle.junction", { cx: x + WIDTH / 2, cy: y + HEIGHT / 2, r: 5 });
    });
    this.layer.replaceChildren(h("path.edges", { d: this.curves(edges), "data-dense": edges.length > 400 }), this.path, h("g", junctions),
      h("g", [...this.nodes.values()].map(({ element }) => element)));
  }

  at(id) {
    return [this.places[id][0] * COLUMN, this.places[id][1] * ROW];
  }

  node({ id, title, state, outside }) {
    const label = h("text.state", { x: 12, y: 38 }, `${id} · ${state}`);
    const tip = document.createElementNS(label.namespaceURI, "title");
    tip.textContent = title + (outside ? " (in another group)" : "");
    const element = h("g.node", { "data-id": id, "data-state": state, "data-outside": outside, tabindex: 0, transform: `translate(${this.at(id)})` },
      tip, h("rect", { width: WIDTH, height: HEIGHT, rx: 8 }), h("text", { x: 12, y: 20 }, shorten(title)), label);
    return { element, label };
  }

  curves(edges) {
    return edges.map(([from, to]) => {
      const side = (id, share) => [this.at(id)[0] + WIDTH * (id.endsWith(":start") ? 0.5 : share), this.at(id)[1] + HEIGHT / 2];
      const curve = ([x1, y1], [x2, y2]) => `C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
      let last = side(from, 1), path = `M${last}`;
      for (let step = 1; `${from}>${to}@${step}` in this.places; step++) {
        path += curve(last, side(`${from}>${to}@${step}`, 0));
        path += `L${(last = side(`${from}>${to}@${step}`, 1))}`;
      }
      return path + curve(last, side(to, 0));
    }).join("");
  }

  setState(id, state) {
    const node = this.nodes.get(id);
    node.state = node.element.dataset.state = state;
    node.label.textContent = `${id} · ${state}`;
  }

  /** What a task waits for, down to what has failed or, if nothing has, to what waits for nothing. */
  trace(id) {
    const stateOf = (node) => this.nodes.get(node)?.state;
    const via = new Map([[id, null]]), ends = [];
    for (const node of via.keys()) {
      const open = (this.needs.get(node) ?? []).filter(([need]) => stateOf(need) !== "completed");
      for (const edge of open) if (!via.has(edge[0])) via.set(edge[0], edge);
      if (node !== id && stateOf(node) && stateOf(node) !== "pending") ends.push(node);
    }
    const stuck = ends.filter((node) => STUCK.has(stateOf(node)));
    const causes = stuck.length ? stuck : ends, edges = new Set();
    for (let node of causes) for (; via.get(node) && !edges.has(via.get(node)); node = via.get(node)[1]) edges.add(via.get(node));
    return { causes, edges: [...edges], stuck: stuck.length > 0 };
  }

  /** Lights a task and the path to its root causes, which it returns. */
  select(id) {
    for (const element of this.lit) element.classList.remove("lit", "selected");
    const node = this.nodes.get(id);
    const { causes = [], edges = [], stuck } = node?.state === "pending" ? this.trace(id) : {};
    this.lit = [id, ...edges.map(([need]) => need)].map((one) => this.nodes.get(one)?.element).filter(Boolean);
    for (const element of this.lit) element.classList.add("lit");
    node?.element.classList.add("selected");
    this.path.setAttribute("d", this.curves(edges));
    this.path.dataset.state = stuck ? "failed" : "running";
    this.svg.classList.toggle("tracing", edges.length > 0);
    return causes.map((cause) => this.nodes.get(cause));
  }

  fit(ids = Object.keys(this.places), readable = false) {
    const xs = ids.map((id) => this.at(id)[0]), ys = ids.map((id) => this.at(id)[1]);
    if (ids.length) this.camera.fit({ left: Math.min(...xs), top: Math.min(...ys), right: Math.max(...xs) + WIDTH, bottom: Math.max(...ys) + HEIGHT }, readable);
  }
}
