// The flame graph, callers on top. Each zoom fetches the frames that are then wide enough to see.

import { searchBox, withTooltips } from './controls.js';
import { fill, folded, h, onKeys, styled } from './dom.js';
import { counted, frameName, isUnknown, percent, share } from './format.js';
import { figuresOf, nodeDetails } from './node_details.js';
import { linkTo, note } from './route.js';
import { report } from './states.js';

const MIN_FRAME_PIXELS = 3;
const MIN_LABEL_PIXELS = 36;
const CHARACTER_PIXELS = 7.3;
const MAX_ANCESTORS = 30;

/**
 * A frame on the screen. Its left and width are fractions of the whole.
 * @typedef {{node: TreeNode, level: number, left: number, width: number, used: number,
 *   parent?: Box, children: Box[], element: HTMLElement}} Box
 */

/** @param {string} text From 0 to 1, and the same for the same text. */
function hashed(text) {
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x9e3779b1) >>> 1;
  return hash % 1009 / 1009;
}

/**
 * Where a name does not fit, its parameters and then its scopes go, since its end tells the most.
 * @param {string} name
 * @param {number} pixels
 */
function labelOf(name, pixels) {
  if (pixels < MIN_LABEL_PIXELS) return undefined;
  const room = Math.floor(pixels / CHARACTER_PIXELS) - 1;
  const scopes = name.length > room && /^(\w+::)*~?\w+(?=\(|$)/.exec(name)?.[0].split('::');
  if (!scopes) return name;
  while (scopes.length > 1 && scopes.join('::').length > room) scopes.shift();
  return scopes.join('::');
}

class FlameGraph {
  /**
   * @param {import('./subject.js').Subject} subject
   * @param {Summary} summary
   */
  constructor(subject, summary) {
    this.subject = subject;
    this.summary = summary;
    /** @type {Map<number, Box>} By node. */
    this.boxes = new Map();
    /** @type {Box | undefined} */
    this.selected = undefined;
    this.zoomed = summary.node;
    this.serial = 0;
    this.searchText = subject.query.get('find') ?? '';
    this.canvas = h('div', 'frames');
    this.element = h('div', { class: 'flame', role: 'tree', 'aria-label': 'Flame graph', tabindex: 0 }, this.canvas);
    this.details = h('footer', 'details-bar');
    this.matches = h('span', { class: 'muted matches', role: 'status' });
    this.remark = h('span', 'muted');
    this.reset = h('button', { click: () => this.zoom(0).then(() => this.element.focus(), report) }, 'Reset zoom');

    withTooltips(this.canvas, (target) => {
      const box = this.boxes.get(Number(target.dataset.node));
      return box && nodeDetails(box.node, summary);
    });
    this.canvas.addEventListener('click', (event) => {
      const { node } = /** @type {HTMLElement} */ (event.target).dataset;
      if (node) this.zoom(Number(node)).catch(report);
    });
    this.element.addEventListener('keydown', onKeys({
      ArrowUp: () => this.select(this.selected?.parent),
      ArrowDown: () => this.select(this.selected?.children[0]),
      ArrowLeft: () => this.select(this.neighbour(-1)),
      ArrowRight: () => this.select(this.neighbour(1)),
      Enter: () => this.zoom(this.selected?.node.id ?? 0).catch(report),
      Escape: () => this.zoom(this.zoomed.parent ?? 0).catch(report),
      Home: () => this.zoom(0).catch(report),
    }));
  }

  /** @param {number} step */
  neighbour(step) {
    const level = [...this.boxes.values()].filter((box) => box.level === this.selected?.level);
    return this.selected && level[level.indexOf(this.selected) + step];
  }

  /** @param {Box} [box] */
  select(box) {
    if (!box) return;
    this.selected?.element.setAttribute('aria-selected', 'false');
    this.selected = box;
    box.element.setAttribute('aria-selected', 'true');
    box.element.scrollIntoView({ block: 'nearest' });
    this.element.setAttribute('aria-activedescendant', box.element.id);
    const route = this.subject.routeTo('tree', { node: this.subject.nodeLink(box.node.id) });
    fill(this.details, ...nodeDetails(box.node, this.summary),
      h('a', { href: linkTo(route) }, 'Show in the call tree'));
  }

  /**
   * @param {TreeNode} node Comes after its parent and the siblings on its left.
   * @param {number} width
   * @param {number} pixels Of the whole.
   * @param {boolean} [isAncestor]
   */
  addBox(node, width, pixels, isAncestor = false) {
    const parent = this.boxes.get(node.parent ?? -1);
    const [level, left] = parent ? [parent.level + 1, parent.left + parent.used] : [0, 0];
    const name = frameName(node);
    const isPlain = isAncestor || !node.id || isUnknown(node) || name === '[cut]' || node.role === 'thread';
    const element = styled(h('div', {
      id: `frame-${node.id}`, 'data-node': node.id, role: 'treeitem', 'aria-level': level + 1,
      'aria-label': `${name}, ${figuresOf(node, this.summary)}`, class: isPlain ? 'plain' : node.role,
    }, labelOf(name, width * pixels)),
    { level, left, width, hue: hashed(node.file ?? node.module ?? name), tone: hashed(name) });
    const box = { node, level, left, width, used: 0, parent, children: [], element };
    this.boxes.set(node.id, box);
    this.canvas.append(element);
    if (!parent) return;
    parent.used += width;
    parent.children.push(box);
  }

  /** @param {number} id */
  async zoom(id) {
    const serial = ++this.serial;
    const pixels = this.canvas.clientWidth;
    /** @type {Flame} */
    const flame = await this.subject.ask('tree/flame', {
      node: id, width: Math.max(100, Math.round(pixels / MIN_FRAME_PIXELS)),
    });
    if (serial !== this.serial) return;
    this.zoomed = flame.node;
    this.boxes.clear();
    fill(this.canvas);
    for (const node of flame.ancestors.slice(-MAX_ANCESTORS)) this.addBox(node, 1, pixels, true);
    this.addBox(flame.node, 1, pixels);
    for (const node of flame.nodes) this.addBox(node, share(node.total, flame.node.total), pixels);
    styled(this.canvas, { levels: [...this.boxes.values()][this.boxes.size - 1].level + 1 });
    fill(this.remark, flame.truncated && 'Zoom in for the deeper frames');
    if (!flame.nodes.length && flame.node.child_count) {
      fill(this.remark, 'Its calls are too narrow to draw; see the call tree');
    }
    this.reset.disabled = !id;
    this.select(this.boxes.get(id));
    note({ node: this.subject.nodeLink(id) });
    await this.search(this.searchText);
  }

  /** @param {string} text */
  async search(text) {
    this.searchText = text;
    this.canvas.classList.toggle('searching', Boolean(text));
    for (const { node, element } of this.boxes.values()) {
      const isMatch = [node.function, node.file].some((each) => text && folded(each ?? '').includes(folded(text)));
      element.classList.toggle('match', isMatch);
    }
    const { zoomed } = this;
    /** @type {Matches | undefined} */
    const found = text ? await this.subject.ask('tree/search', { search: text, node: zoomed.id, limit: 0 }) : undefined;
    if (text !== this.searchText || zoomed !== this.zoomed) return;
    fill(this.matches, found && (found.count
      ? `${counted(found.count, 'match', 'matches')}, ${percent(share(found.total, zoomed.total))} of the width`
      : 'No match'));
  }
}

/** @type {import('./trace.js').View} */
export async function showFlameGraph(area, subject, summary) {
  const graph = new FlameGraph(subject, summary);
  const search = searchBox('Highlight functions and files', (text) => graph.search(text).catch(report), subject.signal,
    graph.searchText);
  search.addEventListener('keydown', onKeys({ ArrowDown: () => graph.element.focus() }));
  fill(area,
    h('div', 'toolbar spread', h('div', 'row', search, graph.matches),
      h('div', 'row loose', graph.remark, ...subject.shapeControls(summary), graph.reset)),
    graph.element, graph.details);
  await graph.zoom(subject.linkedNode(summary));
}
