// Function names in the room that there is. The end of a name tells the most, so templates and
// arguments go first, then the return type and the scopes, and the method last.

import { folded, h, styled } from './dom.js';

const DOTS = '…';
/** Brackets that nest deeper are text, which bounds the recursion. */
const MAX_NESTING = 100;
const MIN_SCOPE_END = 8;
const CLOSERS = new Map([['<', '>'], ['(', ')'], ['[', ']'], ['{', '}']]);
/** The brackets in the name of an operator, and in an arrow, are none. */
const TOKENS = /\boperator ?(?:\(\)|\[\]|<=>|<<=?|>>=?|->\*?|[<>]=?)|\(anonymous namespace\)|->|::|\w+|./gs;
/** What follows a separator and is no name: a clone's suffix, or Rust's hash. */
const SUFFIX = /^(?:\d+|cold|constprop|isra|llvm|lto_priv|part|__uniq|h[0-9a-f]{16})$/;

/**
 * Text in brackets. A list holds templates or arguments, unlike Go's (*T).f or Rust's <T as U>::f.
 * @typedef {{open: string, close: string, isList: boolean, parts: Part[]}} Group
 * @typedef {string | Group} Part
 */

/**
 * @param {string} name
 * @returns {Part[]}
 */
function parse(name) {
  /** @type {Group[]} */
  const open = [{ open: '', close: '', isList: false, parts: [] }];
  let previous = '';
  for (const token of name.match(TOKENS) ?? []) {
    const { parts } = open[open.length - 1];
    // A < that compares has no >. It follows a ), or else ends with the brackets around it.
    let closed = open.length - 1;
    while (token !== '>' && open[closed].open === '<') closed--;
    if (CLOSERS.has(token) && open.length < MAX_NESTING && previous + token !== ')<') {
      const isList = token === '<' ? !['', '.', '<', '&'].includes(previous) : !['', ' ', '.', '::'].includes(previous);
      open.push({ open: token, close: '', isList, parts: [] });
      parts.push(open[open.length - 1]);
    } else if (token === CLOSERS.get(open[closed].open)) {
      open[closed].close = token;
      open.length = closed;
    } else {
      parts.push(token);
    }
    previous = token;
  }
  return open[0].parts;
}

/**
 * @param {Part[]} parts
 * @param {(group: Group, depth: number) => string | undefined} replace What stands for a list, if not itself.
 * @param {boolean} [isTerse] Names in lists lose their scopes.
 * @param {number} [depth] Of the lists around the parts.
 * @returns {string[]} A text for each part.
 */
const write = (parts, replace, isTerse = false, depth = 0) => parts.map((part, i) => {
  if (typeof part === 'string') {
    const isScope = parts[i + 1] === '::' || (part === '::' && typeof parts[i - 1] === 'string');
    return isTerse && depth && isScope ? '' : part;
  }
  const text = part.isList ? replace(part, depth) : undefined;
  return text ?? part.open + write(part.parts, replace, isTerse, depth + Number(part.isList)).join('') + part.close;
});

/** @param {Group} group */
const elided = ({ open, parts, close }) => open + (parts.length ? DOTS : '') + close;

/**
 * @param {Part[]} parts
 * @returns {number[]} Where a name begins after a return type or a scope.
 */
function starts(parts) {
  const found = [];
  let isPastName = false;
  for (const [i, part] of parts.entries()) {
    const next = parts[i + 1] ?? ' ';
    if (typeof part !== 'string') {
      isPastName ||= part.isList && part.open === '(';
    } else if (part.startsWith('operator')) {
      break;
    } else if (typeof next === 'string' ? /^[\w~(]/.test(next) && !SUFFIX.test(next) : part !== ' ' && !next.isList) {
      if (part === '::' || (!isPastName && ' ./'.includes(part))) found.push(i + 1);
    }
  }
  return found;
}

/**
 * Yields ever shorter forms of a name.
 * @param {string} name
 * @param {number} room
 */
function* shortenings(name, room) {
  const parts = parse(name);
  for (const kept of [3, 2, 1]) {
    for (const isTerse of [false, true]) {
      yield write(parts, (group, depth) => depth < kept ? undefined : elided(group), isTerse).join('');
    }
  }
  yield write(parts, (group, depth) => !depth && group.open === '(' ? undefined : elided(group), true).join('');
  yield write(parts, elided).join('');
  const bare = write(parts, () => '');
  /** @param {number} start */
  const from = (start) => bare.slice(start).join('').replace(/( const| volatile| &&?)+(?=::|$)/g, '').trim();
  const whole = from(0);
  yield whole;
  let rest = whole;
  for (const start of starts(parts)) {
    rest = from(start);
    // The end of a long scope says more than a blank.
    yield DOTS + (room - rest.length > MIN_SCOPE_END ? whole.slice(1 - room) : rest);
  }
  yield rest;
}

/**
 * @param {string} name
 * @param {number} room In characters.
 * @returns {string} The longest form that fits, or else the shortest.
 */
export function shortName(name, room) {
  let short = name;
  if (name.length <= room || name.startsWith('??')) return name;
  for (short of shortenings(name, room)) if (short.length <= room) break;
  return short;
}

/**
 * @param {string} shown
 * @param {string} name The whole of it.
 * @param {string} search
 * @returns {(Node | string)[]} If the match has been cut out, the dots are marked in its place.
 */
function withMatch(shown, name, search) {
  if (!search || !folded(name).includes(folded(search))) return [shown];
  const wanted = folded(shown).includes(folded(search)) ? folded(search) : DOTS;
  const start = folded(shown).indexOf(wanted);
  if (start < 0) return [shown, h('mark', {}, DOTS)];
  const end = start + wanted.length;
  return [shown.slice(0, start), h('mark', {}, shown.slice(start, end)), shown.slice(end)];
}

const ruler = /** @type {CanvasRenderingContext2D} */ (h('canvas').getContext('2d'));

/** @param {Element} element In a font whose characters have one width. */
export function characterWidth(element) {
  const { fontWeight, fontSize, fontFamily } = getComputedStyle(element);
  ruler.font = `${fontWeight} ${fontSize} ${fontFamily}`;
  return ruler.measureText('0').width;
}

/** @type {WeakMap<Element, string>} */
const searches = new WeakMap();

// The width of a name's box does not depend on what it shows, so fitting it resizes nothing.
const fitter = new ResizeObserver((entries) => {
  const shown = entries.filter(({ target }) => target.isConnected);
  const rooms = shown.map(({ target, contentRect }) => Math.floor(contentRect.width / characterWidth(target) + 0.1));
  shown.forEach(({ target }, i) => {
    const name = target.getAttribute('title') ?? '';
    if (rooms[i]) target.replaceChildren(...withMatch(shortName(name, rooms[i]), name, searches.get(target) ?? ''));
  });
});

/**
 * A name on one line, as whole as the width allows. Its title is the whole name.
 * @param {string} name
 * @param {string} [search] Is marked.
 */
export function functionName(name, search = '') {
  const element = styled(h('code', { class: 'name-fit', title: name }, ...withMatch(name, name, search)),
    { length: name.length });
  searches.set(element, search);
  fitter.observe(element);
  return element;
}
