// Operate the graphs of test_flame_graph.py, and append what was observed as JSON.
(async () => {
  const [plain, differential, empty] = document.querySelectorAll("flame-graph");
  const getFrames = (graph) => [...graph.querySelectorAll(".frame")];
  const findFrame = (graph, name) => getFrames(graph).find((frame) => frame.textContent === name);
  const getLayout = (graph) =>
    getFrames(graph).map(({ textContent, style }) => [
      textContent,
      ...[style.left, style.width].map((percentage) => Math.round(parseFloat(percentage))),
    ]);

  async function openGraph(graph) {
    graph.closest("details").open = true;
    while (graph.textContent.includes("needs JavaScript")) {
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
  }

  function pressKey(key) {
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    return document.activeElement.textContent;
  }

  function setValue(control, value, eventType) {
    control.value = value;
    control.dispatchEvent(new Event(eventType));
  }

  const observed = {};
  await openGraph(differential);
  observed.closed = getLayout(plain);
  await openGraph(plain);
  observed.opened = getLayout(plain);
  observed.title = plain.previousElementSibling.textContent;

  findFrame(plain, "read").click();
  observed.zoomed = getLayout(plain);
  plain.querySelector("button").click();
  observed.reset = getLayout(plain);

  observed.searches = ["COPY", "tiny", "(["].map((query) => {
    setValue(plain.querySelector("input"), query, "input");
    return plain.querySelector("output").value;
  });

  plain.querySelector('[tabindex="0"]').focus();
  const directions = ["Down", "Down", "Left", "Right", "Down", "Up"];
  observed.focused = directions.map((direction) => pressKey(`Arrow${direction}`));
  pressKey("Enter");
  observed.entered = getLayout(plain);
  pressKey("Escape");
  observed.escaped = getLayout(plain);

  observed.union = getLayout(differential);
  const swatches = [...differential.querySelectorAll(".legend i")];
  observed.legendLabels = Object.fromEntries(
    getFrames(differential).map(({ textContent, style }) => [
      textContent,
      swatches.find((swatch) => swatch.style.background === style.background).nextSibling.data,
    ]),
  );
  findFrame(differential, "copy").dispatchEvent(new MouseEvent("mousemove"));
  observed.tooltip = differential.querySelector(".tooltip").textContent;
  setValue(differential.querySelector("select"), "baselineTotal", "change");
  observed.baselineWidths = getLayout(differential);

  await openGraph(empty);
  observed.empty = empty.textContent;
  observed.imageCount = document.images.length;
  const result = Object.assign(document.createElement("pre"), { id: "observed" });
  result.textContent = JSON.stringify(observed);
  document.body.append(result);
})();
