// Draws a report's time charts, which zoom together. It reads them from a data attribute.
for (const panel of document.querySelectorAll(".a3c-report [data-charts]:not(.drawn)")) {
  panel.classList.add("drawn");
  const { times, charts } = JSON.parse(panel.dataset.charts);
  const [LEFT, RIGHT, TOP, BOTTOM] = [62, 8, 6, 20];
  const last = times.length - 1;
  let [from, to] = [0, last];

  const shape = (parent, name, attributes, text = "") => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", name);
    for (const key in attributes) element.setAttribute(key, attributes[key]);
    element.textContent = text;
    return parent.appendChild(element);
  };
  const format = (chart, value, digits = 7) =>
    (value * (chart.percent ? 100 : 1)).toLocaleString("en", { maximumSignificantDigits: digits }) + (chart.percent ? "%" : "");
  const stamp = (seconds, withHours) => new Date(1000 * seconds).toISOString().slice(0, withHours ? 16 : 10).replace("T", " ");
  const hasHours = times.some((seconds) => seconds % 86400);
  const width = () => panel.clientWidth - LEFT - RIGHT;
  const xOf = (index) => LEFT + (width() * (times[index] - times[from])) / (times[to] - times[from] || 1);
  const indexAt = (x) => {
    const index = times.findIndex((_, i) => i >= from && xOf(i) >= x);
    return index < 0 || index > to ? to : index;
  };

  // Round values that enclose the range, so that both of its ends have a label.
  function ticks(low, high, count) {
    const rough = (high - low) / count, power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 2.5, 5, 10].find((factor) => factor * power >= rough);
    const first = Math.floor(low / step + 1e-9), final = Math.ceil(high / step - 1e-9);
    return Array.from({ length: final - first + 1 }, (_, i) => (first + i) * step || 0);
  }

  function draw(chart, svg) {
    svg.replaceChildren();
    const scale = chart.log ? Math.log10 : (value) => value;
    const shown = chart.lines.flatMap((line) => line.values.slice(from, to + 1)).filter((value) => value !== null).map(scale);
    let [low, high] = [Math.min(...shown), Math.max(...shown)];
    if (!shown.length) [low, high] = [0, 0];
    if (chart.zero) [low, high] = [Math.min(low, 0), Math.max(high, 0)];
    if (low === high) [low, high] = [low - (Math.abs(low) || 1) / 100, high + (Math.abs(high) || 1) / 100];
    const labelled = ticks(low, high, chart.height / 35);
    [low, high] = [labelled[0], labelled.at(-1)];
    const yOf = (scaled) => TOP + ((chart.height - TOP - BOTTOM) * (high - scaled)) / (high - low);
    for (const tick of labelled) {
      shape(svg, "line", { x1: LEFT, x2: LEFT + width(), y1: yOf(tick), y2: yOf(tick), stroke: tick || chart.log ? "#e3e5e8" : "#9aa0a8" });
      const label = chart.log ? format(chart, 10 ** tick, 3) : format(chart, tick);
      shape(svg, "text", { x: LEFT - 5, y: yOf(tick) + 4, "text-anchor": "end" }, label);
    }
    const span = times[to] - times[from], count = Math.max(1, Math.floor(width() / 170));
    for (let i = 0; i <= count; i++) {
      const place = { x: LEFT + (width() * i) / count, y: chart.height - 4, "text-anchor": i ? (i < count ? "middle" : "end") : "start" };
      shape(svg, "text", place, stamp(times[from] + (span * i) / count, hasHours && span < 30 * 86400));
    }
    for (const line of chart.lines.toReversed()) {
      let path = "";
      for (let i = from; i <= to; i++) {
        const move = i === from || line.values[i - 1] === null ? "M" : "L";
        if (line.values[i] !== null) path += `${move}${xOf(i).toFixed(1)} ${yOf(scale(line.values[i])).toFixed(1)}`;
      }
      shape(svg, "path", { d: path, fill: "none", stroke: line.colour, "stroke-width": line === chart.lines[0] ? 1.7 : 1, "stroke-linejoin": "round" });
    }
    shape(svg, "rect", { height: chart.height - BOTTOM, fill: "#1f77b4", opacity: 0.15 });
  }

  const figures = [...panel.querySelectorAll("figure")];
  const drawAll = () => charts.forEach((chart, i) => draw(chart, figures[i].querySelector("svg")));
  const showValues = (index) =>
    charts.forEach((chart, i) => {
      figures[i].querySelector("time").textContent = stamp(times[index], hasHours);
      figures[i].querySelectorAll("output").forEach((output, k) => {
        const value = chart.lines[k].values[index];
        output.textContent = value === null ? "n/a" : format(chart, value, chart.digits);
      });
    });

  for (const figure of figures) {
    const svg = figure.querySelector("svg"), xIn = (event) => event.clientX - svg.getBoundingClientRect().left;
    let start = null;
    svg.onpointerdown = (event) => { start = xIn(event); svg.setPointerCapture(event.pointerId); };
    svg.onpointermove = (event) => {
      showValues(indexAt(xIn(event)));
      if (start === null) return;
      svg.lastChild.setAttribute("x", Math.min(start, xIn(event)));
      svg.lastChild.setAttribute("width", Math.abs(start - xIn(event)));
    };
    svg.onpointerup = (event) => {
      const ends = [start ?? xIn(event), xIn(event)].sort((a, b) => a - b), [first, final] = ends.map(indexAt);
      if (ends[1] - ends[0] > 8 && final > first) [from, to] = [first, final];
      svg.onpointercancel();
    };
    svg.onpointercancel = () => { start = null; drawAll(); };
  }
  panel.querySelector("button").onclick = () => { [from, to] = [0, last]; drawAll(); };
  showValues(last);
  new ResizeObserver(drawAll).observe(panel);
}
