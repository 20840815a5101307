// Pans and zooms a drawing by pointer, wheel, pinch and keyboard.
const CLOSEST = 2;
const READABLE = 0.35; // further out, words are hidden

export function panZoom(svg, layer) {
  let x = 0, y = 0, scale = 1, furthest = 0.01, travelled = 0;
  const pointers = new Map();

  function show() {
    layer.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    svg.classList.toggle("far", scale < READABLE);
  }

  function pan(dx, dy) {
    x += dx;
    y += dy;
    show();
  }

  function zoom(factor, at) {
    const box = svg.getBoundingClientRect();
    const [cx, cy] = at ? [at.clientX - box.x, at.clientY - box.y] : [box.width / 2, box.height / 2];
    const ratio = Math.min(CLOSEST, Math.max(furthest, scale * factor)) / scale;
    scale *= ratio;
    pan((cx - x) * (1 - ratio), (cy - y) * (1 - ratio));
  }

  /** Centres an area, as large as fits. If it must be `readable`, it may instead run off to the right. */
  function fit({ left, top, right, bottom }, readable) {
    const { width, height } = svg.getBoundingClientRect();
    scale = Math.min(1.1, (width - 40) / (right - left), (height - 40) / (bottom - top));
    furthest = Math.min(furthest, scale / 2);
    if (readable) scale = Math.max(scale, 0.6);
    [x, y] = [Math.max(20 - left * scale, (width - (left + right) * scale) / 2), (height - (top + bottom) * scale) / 2];
    show();
  }

  svg.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 500)), event);
  }, { passive: false });
  svg.onpointerdown = (event) => {
    pointers.set(event.pointerId, event);
    travelled = 0;
  };
  svg.onpointerup = svg.onpointercancel = svg.onpointerleave = (event) => pointers.delete(event.pointerId);
  svg.onpointermove = (event) => {
    const last = pointers.get(event.pointerId);
    if (!last) return;
    const other = [...pointers.values()].find((pointer) => pointer !== last);
    const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    pointers.set(event.pointerId, event);
    travelled += apart(event, last);
    if (other) zoom(apart(event, other) / apart(last, other), other);
    else pan(event.clientX - last.clientX, event.clientY - last.clientY);
  };
  svg.onkeydown = (event) => {
    const step = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
    const factor = { "+": 1.3, "=": 1.3, "-": 1 / 1.3 }[event.key];
    if (step) pan(...step);
    if (factor) zoom(factor);
    if (step || factor) event.preventDefault();
  };
  return { zoom, fit, dragged: () => travelled > 5 };
}
