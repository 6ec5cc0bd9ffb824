// The size in pixels of a printed part. At the width of A4 or Letter its text is about 6.5 points.
const PART_WIDTH = 980;
const PART_MAX_LEVELS = 12;

function addSvgElement(parent, tag, attributes, text = "") {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

class TreeViewer {
  constructor(container) {
    const data = JSON.parse(container.querySelector("script").textContent);
    this.container = container;
    this.viewport = container.querySelector(".viewport");
    this.emptySvg = this.viewport.querySelector("svg").cloneNode(false);
    this.emptySvg.setAttribute("role", "group");
    this.geometry = data.geometry;
    this.printsAll = data.printsAll;
    this.reached = new Set(data.reached);
    this.expanded = new Set(data.expanded);
    this.collapsedByUser = new Set();
    this.scale = 1;
    this.root = data.nodes[0];
    this.nodes = new Map(data.nodes.map((node) => [node.id, node]));
    for (const node of data.nodes) {
      node.children = [];
      node.descendantCount = node.omittedCount;
      this.nodes.get(node.parentId)?.children.push(node);
    }
    for (const node of data.nodes.slice(1).reverse()) {
      this.nodes.get(node.parentId).descendantCount += node.descendantCount + 1;
    }
  }

  start() {
    for (const element of this.container.querySelectorAll("[hidden]")) element.hidden = false;
    if (this.printsAll && [...this.nodes.values()].some((node) => node.children.length && !this.expanded.has(node.id))) {
      this.expandToWidth(Math.max(this.viewport.clientWidth, PART_WIDTH));
    }
    this.redraw();
    this.centreOnRoot();
    this.container.addEventListener("click", ({ target }) => this.activate(target));
    this.viewport.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      this.activate(event.target);
    });
    addEventListener("beforeprint", () => this.drawParts());
    addEventListener("afterprint", () => this.container.querySelector(".parts").replaceChildren());
  }

  // A tree that is too large to show in full starts with the top levels that fit in `maxWidth`.
  expandToWidth(maxWidth) {
    const visibleChildren = new Map([[this.root, this.root.children]]);
    this.expandBreadthFirst(this.root, visibleChildren, (node) => node.children, (node) => this.formatHiddenCount(node), maxWidth);
    this.expanded = new Set([...visibleChildren.keys()].map((node) => node.id));
  }

  activate(target) {
    const { node, zoom, expand } = target.closest("button, [role=button]")?.dataset ?? {};
    if (node) this.toggleNode(Number(node));
    if (zoom) this.zoomBy(Number(zoom));
    if (expand) {
      this.expanded = new Set(expand === "all" ? this.nodes.keys() : [this.root.id]);
      this.collapsedByUser.clear();
      this.redraw();
      this.centreOnRoot();
    }
  }

  toggleNode(id) {
    const findElement = () => this.viewport.querySelector(`[data-node="${id}"]`);
    const oldBounds = findElement().getBoundingClientRect();
    if (this.expanded.delete(id)) {
      this.collapsedByUser.add(id);
    } else {
      this.expanded.add(id);
      this.collapsedByUser.delete(id);
    }
    this.redraw();
    // Keep the node under the pointer.
    const newBounds = findElement().getBoundingClientRect();
    this.viewport.scrollBy((newBounds.left + newBounds.right - oldBounds.left - oldBounds.right) / 2, newBounds.top - oldBounds.top);
    findElement().focus({ preventScroll: true });
  }

  // A factor of 0 fits the tree to the viewport.
  zoomBy(factor) {
    const { scrollLeft, scrollWidth, clientWidth } = this.viewport;
    this.scale = factor ? this.scale * factor : Math.min(1, clientWidth / this.layout.width);
    this.redraw();
    const centre = (scrollLeft + clientWidth / 2) / scrollWidth;
    this.viewport.scrollLeft = centre * this.viewport.scrollWidth - clientWidth / 2;
  }

  centreOnRoot() {
    this.viewport.scrollTo(this.layout.items[0].x * this.scale - this.viewport.clientWidth / 2, 0);
  }

  formatHiddenCount(node) {
    return node.descendantCount ? ` + more … (${node.descendantCount.toLocaleString("en")})` : "";
  }

  redraw() {
    const getChildren = (node) => (this.expanded.has(node.id) ? node.children : []);
    this.layout = this.computeLayout(this.root, getChildren, (node) => this.formatHiddenCount(node));
    const { scrollLeft, scrollTop } = this.viewport;
    this.viewport.replaceChildren(this.drawLayout(this.layout, this.scale, true));
    this.viewport.scrollTo(scrollLeft, scrollTop);
    const counts = [this.layout.items.length, this.root.descendantCount + 1];
    this.container.querySelector("output").value = `${counts.map((count) => count.toLocaleString("en")).join(" of ")} nodes shown`;
  }

  // The algorithm of tree_layout.py, repeated here because each expansion changes the layout.
  computeLayout(root, getChildren, getSuffix) {
    const { columnWidth, nodePadding, nodeHeight, rowHeight, nodeSpacing, margin } = this.geometry;
    const items = [{ node: root, level: 0 }];
    for (const item of items) {
      item.children = getChildren(item.node).map((node) => ({ node, parent: item, level: item.level + 1 }));
      item.suffix = item.children.length ? "" : getSuffix(item.node);
      item.width = item.node.textWidth + item.suffix.length * columnWidth + nodePadding;
      for (const child of item.children) items.push(child);
    }
    for (const item of items.toReversed()) {
      const contour = [];
      for (const child of item.children) {
        const commonLevels = contour.slice(0, child.contour.length);
        child.offset = commonLevels.reduce((offset, [, right], level) => Math.max(offset, right - child.contour[level][0]), 0);
        child.contour.forEach(([left, right], level) => {
          contour[level] = [contour[level]?.[0] ?? left + child.offset, right + child.offset];
        });
        child.contour = null;
      }
      const centre = (item.children.at(-1)?.offset ?? 0) / 2;
      for (const child of item.children) child.offset -= centre;
      const halfWidth = (Math.max(item.width, item.parent ? item.node.edgeWidth : 0) + nodeSpacing) / 2;
      item.contour = [[-halfWidth, halfWidth], ...contour.map(([left, right]) => [left - centre, right - centre])];
    }
    const minX = Math.min(...items[0].contour.map(([left]) => left));
    const maxX = Math.max(...items[0].contour.map(([, right]) => right));
    for (const item of items) {
      item.x = item.parent ? item.parent.x + item.offset : margin - minX;
      item.top = margin + item.level * rowHeight;
    }
    return { items, width: maxX - minX + 2 * margin, height: items.at(-1).top + nodeHeight + margin };
  }

  drawLayout({ items, width, height }, scale, isInteractive) {
    const svg = this.emptySvg.cloneNode(false);
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    svg.setAttribute("width", width * scale);
    svg.setAttribute("height", height * scale);
    // Edges on the row's path come last, since siblings' edges share a stem.
    const compareReached = (first, second) => this.reached.has(first.node.id) - this.reached.has(second.node.id);
    for (const item of items.slice(1).sort(compareReached)) this.drawEdge(svg, item);
    for (const item of items) this.drawNode(svg, item, isInteractive);
    return svg;
  }

  drawEdge(svg, { node, parent, x, top }) {
    const { nodeHeight, stemLength, edgeBaseline } = this.geometry;
    const isReached = this.reached.has(node.id);
    addSvgElement(svg, "path", {
      d: `M${parent.x} ${parent.top + nodeHeight}v${stemLength}H${x}V${top}`,
      fill: "none",
      stroke: isReached ? "#000" : "#888",
      "stroke-width": isReached ? 2.5 : 1,
      "stroke-dasharray": node.edge ? "none" : "4 3",
    });
    if (!node.edge) return;
    const group = addSvgElement(svg, "g", {});
    addSvgElement(group, "title", {}, node.condition);
    addSvgElement(group, "rect", { x: x - 6, y: top + edgeBaseline - 12, width: 12, height: 16, fill: "#fff" });
    addSvgElement(group, "text", { x, y: top + edgeBaseline }, node.edge);
  }

  drawNode(svg, { node, children, suffix, x, top, width }, isInteractive) {
    const { nodeHeight, baseline } = this.geometry;
    const isReached = this.reached.has(node.id);
    const attributes = { "data-node": node.id, opacity: this.reached.size && !isReached ? 0.55 : 1 };
    if (isInteractive && node.children.length) {
      Object.assign(attributes, { role: "button", tabindex: 0, "aria-expanded": children.length > 0 });
    }
    const group = addSvgElement(svg, "g", attributes);
    addSvgElement(group, "title", {}, node.title);
    addSvgElement(group, "rect", {
      x: x - width / 2,
      y: top,
      width,
      height: nodeHeight,
      rx: node.isSplit ? 2 : nodeHeight / 2,
      fill: node.fill,
      stroke: node.stroke,
      "stroke-width": isReached ? 2.5 : 1.2,
      "stroke-dasharray": suffix ? "5 3" : "none",
    });
    addSvgElement(group, "text", { x, y: top + baseline }, node.text + suffix);
  }

  // Split the tree into parts that each fit a printed page. A part's dashed nodes name the parts below them.
  drawParts() {
    const getChildren = (node) => {
      const isExpanded = this.printsAll ? !this.collapsedByUser.has(node.id) : this.expanded.has(node.id);
      return isExpanded ? node.children : [];
    };
    const parts = [{ root: this.root, branches: getChildren(this.root), caption: "Part 1" }];
    const figures = [];
    for (const [index, part] of parts.entries()) {
      const visibleChildren = this.selectPartNodes(part, getChildren);
      const references = new Map();
      const addPart = (root, branches, caption) => parts.push({ root, branches, caption: `Part ${parts.length + 1}${caption}` });
      const getVisibleChildren = (node) => visibleChildren.get(node) ?? [];
      const remaining = part.branches.slice(getVisibleChildren(part.root).length);
      if (remaining.length) {
        addPart(part.root, remaining, `: more branches of the top node of part ${index + 1}`);
        part.caption += `. More branches are in part ${parts.length}`;
      }
      for (const node of [...visibleChildren.values()].flat()) {
        if (visibleChildren.has(node) || !getChildren(node).length) continue;
        addPart(node, getChildren(node), `, from part ${index + 1}${node.condition ? `, where ${node.condition}` : ""}`);
        references.set(node, ` → part ${parts.length}`);
      }
      const layout = this.computeLayout(part.root, getVisibleChildren, (node) => references.get(node) ?? this.formatHiddenCount(node));
      const figure = document.createElement("figure");
      if (parts.length > 1) figure.appendChild(document.createElement("figcaption")).textContent = part.caption;
      figure.append(this.drawLayout(layout, parts.length > 1 ? 0.72 : 1, false));
      figures.push(figure);
    }
    this.container.querySelector(".parts").replaceChildren(...figures);
  }

  // Return a map from each node that the part expands to the children that it shows.
  selectPartNodes({ root, branches }, getChildren) {
    const visibleChildren = new Map();
    const getSuffix = (node) => (getChildren(node).length ? " → part 000" : this.formatHiddenCount(node));
    const selected = branches.slice(0, 1);
    visibleChildren.set(root, selected);
    for (const branch of branches.slice(1)) {
      selected.push(branch);
      if (this.measureWidth(root, visibleChildren, getSuffix) <= PART_WIDTH) continue;
      selected.pop();
      break;
    }
    this.expandBreadthFirst(root, visibleChildren, getChildren, getSuffix, PART_WIDTH);
    return visibleChildren;
  }

  // Add to `visibleChildren` the children of each node below `root`, where the layout stays within `maxWidth`.
  expandBreadthFirst(root, visibleChildren, getChildren, getSuffix, maxWidth) {
    const queue = visibleChildren.get(root).map((node) => [node, 1]);
    for (const [node, level] of queue) {
      if (level >= PART_MAX_LEVELS || !getChildren(node).length) continue;
      visibleChildren.set(node, getChildren(node));
      if (this.measureWidth(root, visibleChildren, getSuffix) > maxWidth) visibleChildren.delete(node);
      else queue.push(...getChildren(node).map((child) => [child, level + 1]));
    }
  }

  measureWidth(root, visibleChildren, getSuffix) {
    return this.computeLayout(root, (node) => visibleChildren.get(node) ?? [], getSuffix).width;
  }
}

for (const container of document.querySelectorAll(".tree")) new TreeViewer(container).start();
