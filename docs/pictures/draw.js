// Draws a part of the page as SVG: boxes, text and controls, where the browser has laid them out.
({ x, y, width, height }) => {
  const round = (number) => Math.round(number * 10) / 10;
  const escape = (text) => text.replace(/[&<>"]/g, (mark) => `&#${mark.charCodeAt(0)};`);
  const attributes = (values) =>
    Object.entries(values)
      .filter(([, value]) => value)
      .map(([name, value]) => ` ${name}="${typeof value === "number" ? round(value) : escape(value)}"`)
      .join("");
  const tag = (name, values, inner) => `<${name}${attributes(values)}${inner ? `>${inner}</${name}>` : "/>"}\n`;
  const rect = (box, values) => tag("rect", { x: box.left, y: box.top, width: box.width, height: box.height, ...values });
  const paints = (colour) => !/^rgba\(.*, 0\)$|\/ 0\)$/.test(colour);
  const inView = (box) => box.right > x && box.left < x + width && box.bottom > y && box.top < y + height;
  const copyStyle = (style, node) => [...style].forEach((name) => node.style.setProperty(name, style.getPropertyValue(name)));
  let clips = 0;

  function clipped(box, radius, inner) {
    const id = `clip${clips++}`;
    return inner && tag("clipPath", { id }, rect(box, { rx: radius })) + tag("g", { "clip-path": `url(#${id})` }, inner);
  }

  function frame(box, style, radius) {
    let svg = paints(style.backgroundColor) ? rect(box, { rx: radius, fill: style.backgroundColor }) : "";
    const sides = ["Top", "Right", "Bottom", "Left"].map((side) => [parseFloat(style[`border${side}Width`]), style[`border${side}Color`]]);
    const ring = style.boxShadow.match(/^(rgba?\(.*?\)) 0px 0px 0px ([\d.]+)px/);
    const [thickness, colour] = ring ? [Number(ring[2]), ring[1]] : sides[0];
    if (ring || sides.every((side) => String(side) === String(sides[0]))) {
      return svg + (thickness && paints(colour) ? rect(box, { rx: radius, fill: "none", stroke: colour, "stroke-width": thickness }) : "");
    }
    sides.forEach(([size, fill], at) => {
      const strip = at % 2 ? { left: at === 1 ? box.right - size : box.left, width: size } : { top: at ? box.bottom - size : box.top, height: size };
      if (size && paints(fill)) svg += rect({ ...box.toJSON(), ...strip }, { fill });
    });
    return svg;
  }

  // Each line keeps its measured width, so that a reader's other font cannot overrun its box.
  function text(node) {
    const style = getComputedStyle(node.parentElement);
    const lines = [];
    const range = new Range();
    for (const { 0: letter, index } of node.data.matchAll(/\S/gu)) {
      range.setStart(node, index);
      range.setEnd(node, index + letter.length);
      const box = [...range.getClientRects()].pop();
      if (!box?.width) continue;
      if (Math.abs(box.top - (lines.at(-1)?.top ?? -Infinity)) > 2) lines.push({ ...box.toJSON(), start: index });
      Object.assign(lines.at(-1), { right: box.right, end: index + letter.length });
    }
    return lines.filter(inView).map(({ left, right, top, height, start, end }) => {
      const words = node.data.slice(start, end).replace(/\s+/g, " ");
      const values = {
        x: left,
        y: top + height * 0.8,
        fill: style.color,
        textLength: right - left,
        "font-size": parseFloat(style.fontSize),
        "font-weight": style.fontWeight > 500 && "bold",
        "font-style": style.fontStyle !== "normal" && style.fontStyle,
        "font-family": /mono/.test(style.fontFamily) && "monospace",
        "text-decoration": style.textDecorationLine !== "none" && style.textDecorationLine,
      };
      return tag("text", values, escape(style.textTransform === "uppercase" ? words.toUpperCase() : words));
    }).join("");
  }

  // A control's text is in no text node, so a twin holds it for a moment.
  function control(element, box, style) {
    if (element.matches("[type=checkbox], [type=radio]")) {
      const colours = element.checked ? { fill: "#4f46e5" } : { fill: "white", stroke: "#94a3b8" };
      return rect(box, { rx: element.type === "radio" ? box.width / 2 : 3, ...colours });
    }
    const value = element.matches("select") ? element.selectedOptions[0]?.text : element.value;
    const twin = Object.assign(document.createElement("div"), { textContent: value || element.placeholder || "" });
    copyStyle(style, twin);
    Object.assign(twin.style, { position: "fixed", inset: `${box.top}px auto auto ${box.left}px`, margin: 0 });
    if (!element.matches("textarea")) Object.assign(twin.style, { display: "flex", alignItems: "center", whiteSpace: "pre" });
    if (!value) twin.style.color = "#94a3b8";
    document.body.append(twin);
    const svg = twin.firstChild ? clipped(box, 0, text(twin.firstChild)) : "";
    twin.remove();
    if (!element.matches("select")) return svg;
    return svg + tag("path", { d: `M${round(box.right - 14)} ${round(box.top + box.height / 2 - 2)}l4 4 4-4`, fill: "none", stroke: style.color });
  }

  function draw(element) {
    const style = getComputedStyle(element);
    const box = element.getBoundingClientRect();
    if (style.display !== "contents" && !element.checkVisibility({ opacityProperty: true, visibilityProperty: true })) return "";
    const clipping = style.overflow !== "visible" && style.display !== "inline";
    if (!inView(box) && (clipping || element.matches("tr"))) return "";
    if (element.matches("svg")) {
      const copy = element.cloneNode(true);
      const place = { x: round(box.left), y: round(box.top), width: round(box.width), height: round(box.height), color: style.color };
      Object.entries(place).forEach(([name, value]) => copy.setAttribute(name, value));
      return inView(box) ? new XMLSerializer().serializeToString(copy) : "";
    }
    const radius = Math.min(parseFloat(style.borderTopLeftRadius), box.height / 2);
    const children = [...element.childNodes].filter((child) => !child.matches?.(":modal, :popover-open"));
    let inner;
    if (element.matches("input, textarea, select")) inner = inView(box) ? control(element, box, style) : "";
    else if (element.matches("progress")) inner = rect({ ...box.toJSON(), width: box.width * Math.max(element.position, 0) }, { fill: "#6366f1" });
    else inner = children.map((child) => (child.nodeType === Node.TEXT_NODE ? text(child) : child.matches ? draw(child) : "")).join("");
    const overflows = element.scrollWidth > element.clientWidth + 1 || element.scrollHeight > element.clientHeight + 1;
    const svg = (inView(box) && box.width && box.height ? frame(box, style, radius) : "") + (clipping && overflows ? clipped(box, radius, inner) : inner);
    return svg && style.opacity < 1 ? tag("g", { opacity: style.opacity }, svg) : svg;
  }

  // What CSS writes before and after an element becomes real text while it is drawn.
  const written = [...document.body.querySelectorAll("*")].flatMap((element) =>
    ["before", "after"].flatMap((side) => {
      const style = getComputedStyle(element, `::${side}`);
      if (!/^".+"$/.test(style.content)) return [];
      const span = Object.assign(document.createElement("span"), { textContent: style.content.slice(1, -1) });
      copyStyle(style, span);
      span.style.content = "normal";
      return [{ element, side, span }];
    }),
  );
  const sheet = Object.assign(document.createElement("style"), { textContent: "*::before, *::after { content: none !important; }" });
  document.head.append(sheet);
  written.forEach(({ element, side, span }) => (side === "before" ? element.prepend(span) : element.append(span)));

  const whole = { left: x, top: y, width, height };
  const dialog = document.querySelector(":modal");
  const layers = [dialog ?? document.body, ...document.querySelectorAll(":popover-open")];
  const inner = rect(whole, { fill: "#f8fafc" }) + layers.map(draw).join("");
  [sheet, ...written.map(({ span }) => span)].forEach((node) => node.remove());
  const viewBox = [x, y, width, height].map(round).join(" ");
  return tag("svg", { xmlns: "http://www.w3.org/2000/svg", viewBox, width, height, "font-family": "Arial, Helvetica, sans-serif" }, `\n${inner}`);
}
