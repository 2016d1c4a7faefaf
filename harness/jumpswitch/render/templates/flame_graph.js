// The <flame-graph> element. flame_graph.py writes its attributes.
(() => {
  "use strict";
  if (customElements.get("flame-graph")) return;

  const ROW_HEIGHT = 20;
  // Fractions of the graph's width. Zooming reveals narrower frames and their labels.
  const MIN_FRAME_WIDTH = 0.001;
  const MIN_LABEL_WIDTH = 0.02;

  const createHatching = (colour) =>
    `repeating-linear-gradient(135deg, ${colour} 0 4px, #fff9 4px 6px) ${colour}`;

  // A frame has the first colour whose `limit` is at least its value. The scales are blue and
  // orange, which differ under the common kinds of colour blindness.
  const SELF_COST_SCALE = {
    title: "Self cost, as a share of all:",
    getValue: (node, root) => node.self / root.total,
    colours: [
      { limit: 0.001, label: "up to 0.1%", background: "#f7e8c8" },
      { limit: 0.01, label: "0.1 to 1%", background: "#fcd590" },
      { limit: 0.05, label: "1 to 5%", background: "#f7b052" },
      { limit: Infinity, label: "over 5%", background: "#ec8434" },
    ],
  };
  const CHANGE_SCALE = {
    title: "Change in inclusive cost:",
    getValue: (node) => node.total / node.baselineTotal - 1,
    colours: [
      { limit: -1, label: "only in the baseline", background: createHatching("#5ba3d9") },
      { limit: -0.2, label: "-20% or more", background: "#5ba3d9" },
      { limit: -0.05, label: "-5 to -20%", background: "#9ccaec" },
      { limit: -0.01, label: "-1 to -5%", background: "#cfe6f7" },
      { limit: 0.01, label: "within 1%", background: "#e6e6e6" },
      { limit: 0.05, label: "+1 to +5%", background: "#fde3b8" },
      { limit: 0.2, label: "+5 to +20%", background: "#f9bd6e" },
      { limit: Number.MAX_VALUE, label: "+20% or more", background: "#ec8434" },
      { limit: Infinity, label: "new", background: createHatching("#ec8434") },
    ],
  };
  // The node property that gives a frame's width, and its label in a differential graph.
  const WIDTH_LABELS = {
    unionTotal: "the larger cost of each stack",
    total: "the new cost",
    baselineTotal: "the baseline's cost",
  };

  function formatAmount(value, signDisplay = "auto") {
    const digits = { maximumSignificantDigits: 3, maximumFractionDigits: 0 };
    return value.toLocaleString("en", { ...digits, roundingPriority: "morePrecision", signDisplay });
  }

  function formatPercentage(part, whole, signDisplay = "auto") {
    const digits = { minimumFractionDigits: 1, maximumFractionDigits: 1 };
    return (part / whole || 0).toLocaleString("en", { style: "percent", ...digits, signDisplay });
  }

  function formatChange(before, after) {
    const amount = formatAmount(after - before, "exceptZero");
    const ratio = before ? `, ${formatPercentage(after - before, before, "exceptZero")}` : "";
    return `${formatAmount(before)} → ${formatAmount(after)} (${amount}${ratio})`;
  }

  // A string in `children` becomes a text node, so it is never parsed as HTML.
  function createElement(tag, properties, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  }

  async function decodeTree(encoded) {
    const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Response(stream).json();
  }

  // Return the linked nodes in preorder, with their inclusive costs.
  function buildNodes({ names, nameIndexes, depths, costs, baselineCosts }) {
    const path = [];
    const nodes = depths.map((depth, index) => {
      const [self, baselineSelf] = [costs[index], baselineCosts?.[index] ?? 0];
      const name = depth ? names[nameIndexes[index - 1]] : "all";
      const node = { name, depth, parent: path[depth - 1], children: [], self, baselineSelf };
      node.total = self;
      node.baselineTotal = baselineSelf;
      node.unionTotal = Math.max(self, baselineSelf);
      node.parent?.children.push(node);
      path[depth] = node;
      return node;
    });
    for (const node of nodes.slice(1).reverse()) {
      for (const key in WIDTH_LABELS) node.parent[key] += node[key];
    }
    return nodes;
  }

  class FlameGraph extends HTMLElement {
    #isLoaded = false;
    #isDifferential;
    #scale;
    #nodes;
    #root;
    #zoomed;
    #selected;
    // The element of each drawn node, in preorder.
    #elements = new Map();
    #frames;
    #tooltip;
    #searchInput;
    #searchResult;
    #widthSelect;

    connectedCallback() {
      const details = this.closest("details");
      // An element that is parsed with `open` also fires this event, but possibly too early.
      details.addEventListener("toggle", () => details.open && this.#load());
      if (details.open) this.#load();
    }

    async #load() {
      if (this.#isLoaded) return;
      this.#isLoaded = true;
      const tree = await decodeTree(this.dataset.tree);
      this.#isDifferential = tree.baselineCosts !== null;
      this.#scale = this.#isDifferential ? CHANGE_SCALE : SELF_COST_SCALE;
      this.#nodes = buildNodes(tree);
      this.#root = this.#nodes[0];
      if (!this.#root.unionTotal) {
        this.replaceChildren(`No stack has any ${this.dataset.unit}.`);
        return;
      }
      this.#frames = createElement("div", {
        className: "frames",
        role: "tree",
        ariaLabel: this.dataset.title,
        onmouseleave: () => this.#hideTooltip(),
      });
      this.#tooltip = createElement("div", { className: "tooltip", ariaHidden: "true" });
      const help = createElement(
        "p",
        { className: "help" },
        `Width is inclusive ${this.dataset.unit} per operation. Callees are below their caller, `,
        "sorted by name. Click a frame to zoom. Keys: arrows move, Enter zooms, / searches, ",
        "Escape resets.",
      );
      const children = [this.#createControls(), this.#createLegend(), this.#frames, help];
      this.replaceChildren(...children, this.#tooltip);
      this.onkeydown = (event) => this.#handleKey(event);
      // Stop JupyterLab from handling the same keys.
      this.dataset.lmSuppressShortcuts = "true";
      this.#zoom(this.#root);
    }

    #createControls() {
      this.#searchInput = createElement("input", {
        type: "search",
        placeholder: "Search",
        ariaLabel: "Search the frames' names",
        oninput: () => this.#markMatches(),
      });
      this.#searchResult = createElement("output", {});
      this.#widthSelect = createElement(
        "select",
        { onchange: () => this.#zoom(this.#getCost(this.#zoomed) ? this.#zoomed : this.#root) },
        ...Object.entries(WIDTH_LABELS).map(([key, label]) => new Option(label, key)),
      );
      return createElement(
        "div",
        { className: "controls" },
        createElement("button", { type: "button", onclick: () => this.#reset() }, "Reset"),
        this.#isDifferential ? createElement("label", {}, "Width: ", this.#widthSelect) : "",
        this.#searchInput,
        this.#searchResult,
      );
    }

    #createLegend() {
      const entries = this.#scale.colours.map(({ label, background }) => {
        const swatch = createElement("i", {});
        swatch.style.background = background;
        return createElement("span", {}, swatch, label);
      });
      return createElement("div", { className: "legend" }, this.#scale.title, ...entries);
    }

    #getCost(node) {
      return node[this.#widthSelect.value];
    }

    #reset() {
      this.#searchInput.value = "";
      this.#zoom(this.#root);
    }

    // Draw `zoomed` and its callers at full width, and its callees in proportion.
    #zoom(zoomed) {
      const hadFocus = this.#frames.contains(document.activeElement);
      this.#zoomed = zoomed;
      this.#elements.clear();
      const callers = [];
      for (let node = zoomed.parent; node; node = node.parent) callers.unshift(node);
      for (const node of callers) this.#createFrame(node, 0, 1).classList.add("caller");

      let rowCount = 0;
      const pending = [[zoomed, 0, 1]];
      while (pending.length) {
        const [node, left, width] = pending.pop();
        this.#createFrame(node, left, width);
        rowCount = Math.max(rowCount, node.depth + 1);
        let right = left;
        const callees = node.children.map((child) => {
          const childWidth = this.#getCost(child) / this.#getCost(zoomed);
          right += childWidth;
          return [child, right - childWidth, childWidth];
        });
        pending.push(...callees.filter((callee) => callee[2] >= MIN_FRAME_WIDTH).reverse());
      }
      this.#frames.replaceChildren(...this.#elements.values());
      this.#frames.style.height = `${rowCount * ROW_HEIGHT}px`;
      this.#hideTooltip();
      this.#markMatches();
      this.#select(zoomed);
      if (hadFocus) this.#elements.get(zoomed).focus();
    }

    #createFrame(node, left, width) {
      const properties = {
        className: "frame",
        role: "treeitem",
        tabIndex: -1,
        ariaLabel: node.name,
        ariaLevel: node.depth + 1,
        onclick: () => this.#zoom(node),
        onmousemove: (event) => this.#showTooltip(node, event.clientX),
        onblur: () => this.#hideTooltip(),
        onfocus: () => {
          this.#select(node);
          this.#showTooltip(node, frame.getBoundingClientRect().left);
          frame.ariaLabel = this.#tooltip.textContent;
        },
      };
      const frame = createElement("div", properties, width >= MIN_LABEL_WIDTH ? node.name : "");
      const value = this.#scale.getValue(node, this.#root);
      Object.assign(frame.style, {
        top: `${node.depth * ROW_HEIGHT}px`,
        left: `${100 * left}%`,
        width: `${100 * width}%`,
        background: this.#scale.colours.find(({ limit }) => value <= limit).background,
      });
      this.#elements.set(node, frame);
      return frame;
    }

    // Make `node` the only frame that the Tab key reaches.
    #select(node) {
      this.#elements.get(this.#selected)?.setAttribute("tabindex", -1);
      this.#elements.get(node).tabIndex = 0;
      this.#selected = node;
    }

    #formatCost(cost, baselineCost) {
      return this.#isDifferential
        ? formatChange(baselineCost, cost)
        : `${formatAmount(cost)} (${formatPercentage(cost, this.#root.total)} of all)`;
    }

    #showTooltip(node, clientX) {
      const tooltip = this.#tooltip;
      tooltip.textContent = [
        node.name,
        `Inclusive ${this.dataset.unit}: ${this.#formatCost(node.total, node.baselineTotal)}`,
        `Self ${this.dataset.unit}: ${this.#formatCost(node.self, node.baselineSelf)}`,
      ].join("\n");
      tooltip.hidden = false;
      const bounds = this.getBoundingClientRect();
      const frameBounds = this.#elements.get(node).getBoundingClientRect();
      const isAbove = frameBounds.bottom + tooltip.offsetHeight + 4 > innerHeight;
      const top = isAbove ? frameBounds.top - tooltip.offsetHeight - 4 : frameBounds.bottom + 4;
      const left = Math.min(clientX - bounds.left, bounds.width - tooltip.offsetWidth);
      Object.assign(tooltip.style, { top: `${top - bounds.top}px`, left: `${left}px` });
    }

    #hideTooltip() {
      this.#tooltip.hidden = true;
    }

    // The share covers the whole graph, and counts a stack once even if several frames match.
    #markMatches() {
      const query = this.#searchInput.value.toLowerCase();
      let [matchCount, cost, baselineCost] = [0, 0, 0];
      for (const node of this.#nodes) {
        const isMatch = Boolean(query && node.parent && node.name.toLowerCase().includes(query));
        node.isInMatch = isMatch || node.parent?.isInMatch;
        matchCount += isMatch;
        if (node.isInMatch) {
          cost += node.self;
          baselineCost += node.baselineSelf;
        }
        const classList = this.#elements.get(node)?.classList;
        classList?.toggle("matched", isMatch);
        classList?.toggle("unmatched", Boolean(query) && !isMatch);
      }
      let result = `${matchCount} ${matchCount === 1 ? "frame matches" : "frames match"}`;
      if (matchCount) result += `: ${formatPercentage(cost, this.#root.total)} of all`;
      if (matchCount && this.#isDifferential) {
        const baselineShare = formatPercentage(baselineCost, this.#root.baselineTotal);
        result += `, and ${baselineShare} of the baseline. ${formatChange(baselineCost, cost)}`;
      }
      this.#searchResult.value = query && result;
    }

    #handleKey(event) {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      const drawn = [...this.#elements.keys()];
      const node = drawn.find((node) => this.#elements.get(node) === event.target) ?? this.#root;
      const row = drawn.filter(({ depth }) => depth === node.depth);
      const callees = drawn.filter(({ parent }) => parent === node);
      const neighbours = {
        ArrowUp: node.parent,
        ArrowDown: callees.sort((a, b) => this.#getCost(b) - this.#getCost(a))[0],
        ArrowLeft: row[row.indexOf(node) - 1],
        ArrowRight: row[row.indexOf(node) + 1],
      };
      if (event.key === "Escape") this.#reset();
      else if (!this.#frames.contains(event.target)) return;
      else if (event.key in neighbours) this.#elements.get(neighbours[event.key])?.focus();
      else if (event.key === "Enter" || event.key === " ") this.#zoom(node);
      else if (event.key === "/") this.#searchInput.focus();
      else return;
      event.preventDefault();
    }
  }

  customElements.define("flame-graph", FlameGraph);
})();
