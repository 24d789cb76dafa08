// Temml turns TeX into MathML. This adds what models' TeX and Chromium need beyond that.

import { canBeConverted, showsEverything } from "./fidelity.js";

const TEMML = new URL("../../vendor/temml-0.14.0/", import.meta.url);
const SCRIPTS = ["temml.min.js", "mhchem.min.js", "texvc.js"]; // These run in order.
const MAX_SPACE = [10, 100]; // These are in em and in points.

const DISPLAY_ONLY = /\\tag|\\begin\{((align|alignat|gather|equation)\*|split|CD)\}/;
// Temml writes one of these for a `\\` that ends no row of a table. Chromium ignores both.
const LINE_BREAK = "mo[linebreak=newline], mo:empty:not([linebreak], [fence])";

/** Unlike import(), these requests delay the page's load event, so a screenshot waits for them. */
export async function loadTypesetter() {
  await Promise.all([
    ...SCRIPTS.map((name) => addToHead("script", { src: new URL(name, TEMML), async: false })),
    addToHead("link", { href: new URL("Temml-Local.css", TEMML), rel: "stylesheet" }),
  ]);
  document.fonts.load('1em "IBM Plex Math", Temml').catch(console.error);
}

function addToHead(tag, properties) {
  return new Promise((onload, onerror) => {
    const element = Object.assign(document.createElement(tag), properties, { onload, onerror });
    document.head.prepend(element); // The app's styles and the theme must come after it.
  });
}

/** Return a <math> element, or null if it would not be faithful to the TeX. */
export function typeset(written, isBlock) {
  const tex = normalised(written);
  if (!canBeConverted(tex, isCommand)) return null;
  const isDisplay = isBlock || DISPLAY_ONLY.test(tex);
  let math;
  try {
    math = convert(tex, isDisplay);
    if (math.querySelector(LINE_BREAK)) math = convert(asRows(tex, isDisplay), isDisplay);
  } catch {
    return null;
  }
  if (math.querySelector(LINE_BREAK) || !showsEverything(math, tex)) return null;
  for (const { style } of math.querySelectorAll("[style]")) {
    if (style.color) style.color = legible(style.color);
  }
  return math;
}

/** Keep a percentage, and use environments that Temml knows and that number no equation. */
function normalised(tex) {
  return tex
    .replace(/(?<=\d)%/g, "\\%")
    .replace(/^\\begin\{(equation\*?|displaymath|math)\}(.*)\\end\{\1\}$/s, "$2")
    .replace(/\\(begin|end)\{(?:fl)?(align|alignat|gather|equation)\*?\}/g, "\\$1{$2*}")
    .replace(/\\(begin|end)\{multline\*?\}/g, "\\$1{gather*}")
    .replace(/\\begin\{eqnarray\*?\}/g, "\\begin{darray}{rcl}")
    .replace(/\\end\{eqnarray\*?\}/g, "\\end{darray}");
}

function asRows(tex, isDisplay) {
  return isDisplay ? `\\begin{gather*}${tex} \\end{gather*}` : `\\begin{array}{l}${tex} \\end{array}`;
}

function convert(tex, displayMode) {
  const holder = document.createElement("span");
  const macros = {
    "\\allowbreak": "\\relax", // Temml's own, which \pmod uses, would be taken for a line break.
    "\\pmb": "\\boldsymbol", // Temml's own needs an inline style.
  };
  temml.render(tex, holder, { displayMode, macros, maxSize: MAX_SPACE, throwOnError: true, wrap: "tex" });
  return holder.firstElementChild;
}

function isCommand(name) {
  try {
    convert(`\\${name}`, true);
    return true;
  } catch (error) {
    return !error.message.includes("Unsupported function name"); // It may only lack arguments.
  }
}

/** Keep a colour's hue, at a lightness that can be read in each theme. */
const legible = (colour) => `light-dark(oklch(from ${colour} 0.5 c h / 1), oklch(from ${colour} 0.75 c h / 1))`;
