// Temml converts some TeX without an error, but not to what the model meant. These checks find it.

const MAX_DEPTH = 40;
const MAX_BUILT_CHARACTERS = 20_000;
const MAX_NEGATIVE_SPACES = 12;
const MAX_TABLE_CELLS = 4000;

// These patterns see an underscore in place of each escaped character.
const REFUSED = [
  /\\([gex]?def|(future)?let|(new|renew|provide)command)(?![a-z])/, // A macro can grow without bound.
  /\\(label|ref|eqref)(?![a-z])/, // This sets an id, or links to one.
  /\\((math)?[lrc]lap|smash)/, // This puts one thing over another.
  /\\sideset/, // This needs an inline style, which the page's policy forbids.
  /\\begin\{align(ed)?at\*?\}(?!\s*\{\d\})/, // Temml makes as many columns as this asks for.
  /\\begin(?!\{[a-zA-Z]+\*?\})/, // This name could expand to any other.
];

// These are valid TeX, which would be drawn with another meaning. They do not apply to text or chemistry.
const DOUBTFUL = [
  /(^|\s)~|\w~(\d|[A-Z]\w*\()/, // This means "about" or "is distributed as", but would be a space.
  /(^|=|\\in)\s*\{[^{}]+,[^{}]*\}|= \{[^{}\\]+\}(?![\^_])/, // These are the braces of a set, but would be dropped.
  /(?<![\^_]|frac ?)\d \d/, // Without its space, 2 1/2 would be 21/2.
  /\^(\d\d(?![^\s=+,)-])|-\d)/, // Only the first character of this power would be raised.
];
const TEXT_OR_CHEMISTRY = /\\(text|ce|pu)\{[^{}]*\}/g;
const BREAK_WITH_ONE_BACKSLASH = /(?<!\\)\\ *\n|^(?!.*\\\\).*&[^&\\]* \\ [^&\\]*&/s;

const NEGATIVE_SPACE = /\\!|\\neg(thin|med|thick)space/g;
const REPEATING = /\\cancelto|\\bordermatrix|\\equilibrium|<=>>|<<=>/g;
// A line break before `xy` looks like a command that was escaped twice, such as `\\frac` or `\\}`.
const AFTER_TWO_BACKSLASHES = /\\\\([a-z]{2,}|[,;!}|_]|)/gi;

// The letters and digits in these are instructions. All others must be drawn.
const INSTRUCTION = new RegExp([
  /\\begin\{(d?array|subarray|align(ed)?at\*?)\}\s*\{[^{}]*\}/,
  /\\(begin|end|color|textcolor)\s*\{[^{}]*\}/,
  /\\(hspace\*?\s*\{|m?kern|\\\s*\[)\s*[\d.]+\s*[a-z]{2}/,
  /\\[hv]?phantom\s*\{[\s\d+=.,()|-]*\}/, // This only pads a column of figures.
  /\\([a-zA-Z]+|\\)/,
  /(?<=\d)[eE](?=[-+\d])|(?<= )v\b/, // In chemistry, these become a power of ten and an arrow.
].map((pattern) => pattern.source).join("|"), "g");

const count = (pattern, text) => text.match(pattern)?.length ?? 0;

export function canBeConverted(tex, isCommand) {
  const unescaped = tex.replace(/\\[^a-z]/gi, "_");
  const isEscapedTwice = [...tex.matchAll(AFTER_TWO_BACKSLASHES)].some(([, name]) => name && isCommand(name));
  return !isEscapedTwice
    && !BREAK_WITH_ONE_BACKSLASH.test(tex)
    && !REFUSED.some((pattern) => pattern.test(unescaped))
    && !DOUBTFUL.some((pattern) => pattern.test(unescaped.replace(TEXT_OR_CHEMISTRY, "\\text")))
    && count(NEGATIVE_SPACE, tex) <= MAX_NEGATIVE_SPACES
    && count(/&/g, tex) * count(/\\\\|\\cr|\\newline/g, tex) <= MAX_TABLE_CELLS
    && builtCharacters(unescaped) <= MAX_BUILT_CHARACTERS;
}

/** Estimate Temml's work. It builds some arguments several times, so nesting them is exponential. */
function builtCharacters(tex) {
  const betweenChemistry = tex.split(/\\ce|\\pu/).slice(1, -1);
  const nestedChemistry = betweenChemistry.filter((part) => count(/\{/g, part) > count(/\}/g, part));
  return tex.length * 4 ** (count(REPEATING, tex) + nestedChemistry.length);
}

/** Say whether the MathML shows something, including each letter, digit and % of the TeX. */
export function showsEverything(math, tex) {
  if (depthOf(math) > MAX_DEPTH) return false;
  let shown = visibleText(math).normalize("NFKD");
  if (!shown.trim()) return false;
  const written = tex.replace(INSTRUCTION, "").normalize("NFKD");
  for (const [character] of written.matchAll(/[\p{L}\p{N}%]/gu)) {
    if (!shown.includes(character)) return false;
    shown = shown.replace(character, "");
  }
  return true;
}

const depthOf = (element) => 1 + Math.max(0, ...[...element.children].map(depthOf));

function visibleText(node) {
  if (node.localName === "mphantom") return "";
  return node.data ?? [...node.childNodes].map(visibleText).join("");
}
