// The flame graph, callers on top. Each zoom fetches the frames that are then wide enough to see.

import { withTooltips } from './controls.js';
import { fill, h, onKeys, styled } from './dom.js';
import { counted, frameName, isMatch, isUnknown, percent, share } from './format.js';
import { characterWidth, shortName } from './names.js';
import { figuresOf, frameDetails, frameTooltip } from './node_details.js';
import { follow } from './route.js';
import { NO_SELECTION, nodeLink, nodeOf, selectedNode } from './selection.js';
import { report } from './states.js';
import { failureIn, findBox, ownWarnings, shapedTree, shapeSwitches } from './view_parts.js';

const MIN_FRAME_PIXELS = 3;
const MIN_LABEL_PIXELS = 36;
const LABEL_MARGIN_PIXELS = 10;
const MAX_ANCESTORS = 30;

/**
 * What a frame's colour and its figures say.
 * @typedef {object} Painter
 * @property {(node: TreeNode) => {style?: string, properties: Record<string, number>}} paint
 * @property {(node: TreeNode) => string} figures
 */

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
 * @param {Summary} summary
 * @returns {Painter} Gives the functions of one file or module one hue.
 */
const byOrigin = (summary) => ({
  figures: (node) => figuresOf(node, summary),
  paint(node) {
    const name = frameName(node);
    const isPlain = !node.id || isUnknown(node) || name === '[cut]' || node.role === 'thread';
    return {
      style: isPlain ? 'plain' : node.role,
      properties: { hue: hashed(node.file ?? node.module ?? name), tone: hashed(name) },
    };
  },
});

class FlameGraph {
  /**
   * @param {import('./subject.js').Subject} subject
   * @param {Summary} summary
   * @param {Painter} painter
   */
  constructor(subject, summary, painter) {
    this.subject = subject;
    this.summary = summary;
    this.painter = painter;
    /** @type {Map<number, Box>} By node. */
    this.boxes = new Map();
    /** @type {Box | undefined} */
    this.selected = undefined;
    this.zoomed = summary.node;
    /** The graph's width when it was asked for, and its height in frames. */
    this.pixels = 0;
    this.levels = 0;
    /** Of the latest request of each kind. The replies to earlier ones are dropped. */
    this.serials = { zoom: 0, search: 0 };
    this.canvas = h('div', 'frames');
    this.element = h('div', { class: 'flame', role: 'tree', 'aria-label': 'Flame graph', tabindex: 0 }, this.canvas);
    this.details = h('footer', 'details-bar');
    this.matches = h('span', { class: 'muted matches', role: 'status' });
    this.remark = h('span', 'muted');
    this.reset = h('button', { click: () => { this.element.focus(); this.zoom(0); } }, 'Reset zoom');

    withTooltips(this.canvas, (target) => {
      const box = this.boxes.get(Number(target.dataset.node));
      return box && frameTooltip(box.node, painter.figures(box.node));
    });
    this.canvas.addEventListener('click', (event) => {
      const { node } = /** @type {HTMLElement} */ (event.target).dataset;
      if (node) this.zoom(Number(node));
    });
    this.element.addEventListener('keydown', onKeys({
      ArrowUp: () => this.choose(this.selected?.parent),
      ArrowDown: () => this.choose(this.selected?.children[0]),
      ArrowLeft: () => this.choose(this.neighbour(-1)),
      ArrowRight: () => this.choose(this.neighbour(1)),
      Enter: () => this.zoom(this.selected?.node.id ?? 0),
      Escape: () => this.zoom(this.zoomed.parent ?? 0),
      Home: () => this.zoom(0),
    }));
    const observer = new ResizeObserver(() => this.label());
    observer.observe(this.element);
    subject.signal.addEventListener('abort', () => observer.disconnect());
  }

  /** @param {number} step */
  neighbour(step) {
    const level = [...this.boxes.values()].filter((box) => box.level === this.selected?.level);
    return this.selected && level[level.indexOf(this.selected) + step];
  }

  /** @param {Box} [box] */
  choose(box) {
    if (!box) return;
    this.subject.choose({ node: nodeLink(box.node.id, this.summary) });
    this.select(box);
  }

  /** @param {Box} box */
  select(box) {
    const { subject } = this;
    this.selected?.element.setAttribute('aria-selected', 'false');
    this.selected = box;
    box.element.setAttribute('aria-selected', 'true');
    box.element.scrollIntoView({ block: 'nearest' });
    this.element.setAttribute('aria-activedescendant', box.element.id);
    subject.showing(box.node, box.node.id > 0);
    fill(this.details, ...frameDetails(subject, box.node, this.painter.figures(box.node),
      subject.link({}, 'tree', {}, 'Show in the call tree')));
  }

  /**
   * @param {TreeNode} node Comes after its parent and the siblings on its left.
   * @param {number} width
   * @param {boolean} [isAncestor]
   */
  addBox(node, width, isAncestor = false) {
    const parent = this.boxes.get(node.parent ?? -1);
    const [level, left] = parent ? [parent.level + 1, parent.left + parent.used] : [0, 0];
    const { style, properties } = this.painter.paint(node);
    const element = styled(h('div', {
      id: `frame-${node.id}`, 'data-node': node.id, role: 'treeitem', 'aria-level': level + 1,
      'aria-label': `${frameName(node)}, ${this.painter.figures(node)}`, class: isAncestor ? 'plain' : style,
    }), { level, left, width, ...properties });
    const box = { node, level, left, width, used: 0, parent, children: [], element };
    this.boxes.set(node.id, box);
    this.canvas.append(element);
    if (!parent) return;
    parent.used += width;
    parent.children.push(box);
  }

  /**
   * Marks the callees that are too narrow to draw, since a gap would pass for the caller's own weight.
   * @param {Box} box
   */
  addRest({ node, level, left, width, used, children }) {
    const rest = width * (1 - share(node.self, node.total)) - used;
    if (children.length === node.child_count || rest * this.pixels < MIN_FRAME_PIXELS) return;
    const title = `${counted(node.child_count - children.length, 'more frame')}; see them in the call tree`;
    this.canvas.append(styled(h('span', { class: 'rest', title }),
      { level: level + 1, left: left + used, width: rest }));
    this.levels = Math.max(this.levels, level + 2);
  }

  label() {
    const [whole, character] = [this.canvas.clientWidth, characterWidth(this.canvas)];
    for (const { node, width, element } of this.boxes.values()) {
      const room = Math.floor((width * whole - LABEL_MARGIN_PIXELS) / character);
      element.textContent = width * whole < MIN_LABEL_PIXELS ? '' : shortName(frameName(node), room);
    }
  }

  /**
   * @param {number} id
   * @returns {Promise<Box | undefined>} Its frame, unless another has been asked for since.
   */
  async draw(id) {
    const serial = ++this.serials.zoom;
    this.pixels = this.canvas.clientWidth;
    const width = Math.max(100, Math.round(this.pixels / MIN_FRAME_PIXELS));
    this.element.ariaBusy = 'true';
    /** @type {Flame} */
    const flame = await this.subject.ask('tree/flame', { node: id, width }, this.summary.shape)
      .finally(() => { if (serial === this.serials.zoom) this.element.ariaBusy = null; });
    if (serial !== this.serials.zoom) return undefined;
    this.zoomed = flame.node;
    this.boxes.clear();
    fill(this.canvas);
    for (const node of flame.ancestors.slice(-MAX_ANCESTORS)) this.addBox(node, 1, true);
    this.addBox(flame.node, 1);
    for (const node of flame.nodes) this.addBox(node, share(node.total, flame.node.total));
    const below = [...this.boxes.values()].slice(-1 - flame.nodes.length);
    this.levels = below[below.length - 1].level + 1;
    for (const box of below) this.addRest(box);
    styled(this.canvas, { levels: this.levels });
    this.label();
    fill(this.remark, flame.truncated && 'Zoom in for the deeper frames');
    this.reset.disabled = !id;
    this.search();
    return this.boxes.get(id);
  }

  /** @param {number} id A step that Back undoes. */
  async zoom(id) {
    const box = await this.draw(id).catch(report);
    if (!box) return;
    const link = nodeLink(id, this.summary);
    this.subject.step({ ...NO_SELECTION, node: link, zoom: link });
    this.select(box);
  }

  /** Shows what the address says. It zooms to a selection that would not be in sight. */
  async restore() {
    const { subject, summary } = this;
    const selected = await selectedNode(subject, summary);
    let box = await this.draw(nodeOf(subject.query.get('zoom'), summary));
    if (box && selected && !this.boxes.has(selected)) {
      box = await this.draw(selected);
      if (box) subject.note({ zoom: nodeLink(selected, summary) });
    }
    if (box) this.select(selected && this.boxes.get(selected) || box);
  }

  async search() {
    const serial = ++this.serials.search;
    const { zoomed, subject: { find: search } } = this;
    const top = this.boxes.get(zoomed.id)?.level ?? 0;
    // The daemon searches below the frame that is zoomed into. That and its callers span the width.
    let spanning = 0;
    this.canvas.classList.toggle('searching', Boolean(search));
    for (const { node, level, element } of this.boxes.values()) {
      if (element.classList.toggle('match', isMatch(node, search)) && level <= top) spanning++;
    }
    fill(this.matches);
    if (!search) return;
    /** @type {Matches | undefined} */
    const found = await this.subject.ask('tree/search', { search, node: zoomed.id, limit: 0 }, this.summary.shape)
      .catch(report);
    if (serial !== this.serials.search) return;
    if (!found) return fill(this.matches, 'The search failed');
    const [count, width] = [found.count + spanning, spanning ? 1 : share(found.total, zoomed.total)];
    fill(this.matches, count ? `${counted(count, 'match', 'matches')}, ${percent(width)} of the width` : 'No match');
  }
}

/**
 * @param {HTMLElement} area
 * @param {import('./subject.js').Subject} subject
 * @param {Summary} summary
 * @param {Summary} plain That of the trace as it is.
 * @param {Painter} painter
 * @param {import('./dom.js').Child[]} controls
 */
export async function showGraph(area, subject, summary, plain, painter, controls) {
  const graph = new FlameGraph(subject, summary, painter);
  const search = findBox(subject, 'Highlight functions and files', graph.element, () => graph.search());
  fill(area, ownWarnings(summary, plain),
    h('div', 'toolbar spread', h('div', 'row', search, graph.matches),
      h('div', 'row loose', graph.remark, ...controls, ...shapeSwitches(subject, summary), graph.reset)),
    graph.element, graph.details);
  await graph.restore();
  const following = new AbortController();
  subject.signal.addEventListener('abort', () => following.abort());
  follow(['zoom', 'find', ...Object.keys(NO_SELECTION)], () => {
    subject.forgetNotes();
    /** @type {HTMLInputElement} */ (search.querySelector('input')).value = subject.find;
    graph.restore().catch((error) => {
      following.abort();
      failureIn(area, 'This view cannot be shown')(error);
    });
  }, following.signal);
}

/** @type {import('./trace.js').View} */
export async function showFlameGraph(area, subject, plain) {
  const summary = await shapedTree(subject, plain);
  await showGraph(area, subject, summary, plain, byOrigin(summary), []);
}
