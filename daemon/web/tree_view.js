// The merged call tree, which fetches the children that come into sight.

import { choice, iconButton } from './controls.js';
import { fill, h, marked, onKeys, styled } from './dom.js';
import {
  baseName, count, counted, figure, frameName, hasCalls, isMatch, isUnknown, percent, place, share,
} from './format.js';
import { icon } from './icons.js';
import { functionName } from './names.js';
import { figuresOf, frameDetails } from './node_details.js';
import { Outline } from './outline.js';
import { nodeLink, selectedNode } from './selection.js';
import { report } from './states.js';
import { findBox, ownWarnings, shapedTree, shapeSwitches } from './view_parts.js';
import { cell, heading, Pages, VirtualList } from './virtual_list.js';

const PAGE_SIZE = 200;
/** A call opens by itself if it has this part of the total, unless that would bury its siblings. */
const HEAVY = { width: 16, depth: 16 };
const MAX_CHILDREN_OPENED = 30;
const INDENT_PIXELS = 16;
/** Indentation takes at most this part of the column, and leaves the rest to the names. */
const MAX_INDENTED = 0.5;

/** @typedef {import('./outline.js').Item} Item */

/**
 * Where depths do not fit as they are, those in sight are ranked and drawn closer together. So at
 * any depth, a callee stands to the right of its caller.
 * @param {number[]} depths Of the rows in sight.
 * @param {number} room In pixels.
 */
function indentation(depths, room) {
  const levels = [...new Set(depths)].sort((a, b) => a - b);
  const isRanked = levels[levels.length - 1] * INDENT_PIXELS > room;
  return {
    isRanked,
    step: isRanked ? Math.min(INDENT_PIXELS, room / levels.length) : INDENT_PIXELS,
    indents: depths.map((depth) => isRanked ? levels.indexOf(depth) : depth),
  };
}

class TreeView {
  /**
   * @param {import('./subject.js').Subject} subject
   * @param {Summary} summary
   */
  constructor(subject, summary) {
    this.subject = subject;
    this.summary = summary;
    this.sort = subject.query.get('sort') === 'first' ? 'first' : 'total';
    this.outline = new Outline(summary.node);
    this.pages = new Pages(() => { this.list.draw(); this.showSelection(); });
    /** Whether the selection is the user's, and not just the first row. */
    this.isChosen = false;
    /** @type {TreeNode | undefined} */
    this.shown = undefined;
    this.search = { position: -1, count: 0, serial: 0 };
    this.matchCount = h('span', { class: 'muted matches', role: 'status' });
    this.details = h('footer', 'details-bar');

    const isInverted = summary.shape?.inverted;
    this.hasCalls = hasCalls(summary) && !isInverted;
    this.hasSelf = summary.unit !== 'calls' && !isInverted;
    this.firstHeading = heading('function', isInverted ? 'Function, and below it its callers' : 'Function');
    const header = h('div', { class: 'head', role: 'row' }, this.firstHeading, heading('source optional', 'Source'),
      this.hasCalls && heading('number optional', 'Calls'), this.hasSelf && heading('number optional', 'Self'),
      heading('number', isInverted && summary.unit !== 'calls' ? 'Self' : 'Total'),
      heading('number share optional', 'Share'));
    /** @type {VirtualList} */
    this.list = new VirtualList({ role: 'treegrid', 'aria-label': 'Call tree' }, header, {
      count: () => this.outline.root.rows,
      render: (first, end) => this.render(first, end),
      onSelect: () => { this.isChosen = true; this.shown = undefined; this.showSelection(); },
    }, subject.signal);
    this.list.element.classList.add('tree');
    const toggle = () => this.withSelected((item) => this.setOpen(item, !item.isOpen));
    this.list.element.addEventListener('keydown', onKeys({
      ArrowRight: () => this.withSelected((item) => this.enter(item)),
      ArrowLeft: () => this.withSelected((item) => this.leave(item)),
      Enter: () => { toggle(); this.pages.retry(); },
      ' ': toggle,
      '*': () => this.withSelected((item) => this.openHeavy(item).catch(report)),
    }));
  }

  /**
   * @param {string} path
   * @param {Options} options
   */
  ask(path, options) {
    return this.subject.ask(path, { sort: this.sort, ...options }, this.summary.shape);
  }

  /** @param {(item: Item) => unknown} act */
  withSelected(act) {
    const { item } = this.outline.at(this.list.selected);
    if (item) act(item);
  }

  /**
   * @param {Item} item
   * @param {boolean} isOpen
   */
  setOpen(item, isOpen) {
    item.setOpen(isOpen);
    this.list.select(item.row());
  }

  /** @param {Item} item */
  enter(item) {
    if (item.isOpen) this.list.select(this.list.selected + 1);
    else this.setOpen(item, true);
  }

  /** @param {Item} item */
  leave(item) {
    if (item.isOpen) this.setOpen(item, false);
    else if (item.parent?.parent) this.list.select(item.parent.row());
  }

  /**
   * Changes which rows there are, but not which node is selected.
   * @param {() => void} change
   */
  keepingSelection(change) {
    const { item } = this.outline.at(this.list.selected);
    change();
    if (item) this.list.selected = item.row();
    this.list.draw();
  }

  /** @param {Item} top */
  async openHeavy(top) {
    /** @type {Flame} */
    const flame = await this.ask('tree/flame', { node: top.node.id, ...HEAVY });
    this.keepingSelection(() => {
      top.setOpen(true);
      for (const node of flame.nodes) {
        const item = this.outline.add(node);
        if (node.child_count <= MAX_CHILDREN_OPENED || node.total === top.node.total) item.setOpen(true);
      }
    });
  }

  /**
   * @param {number} id
   * @param {() => boolean} [isWanted] Asked when the reply has come.
   */
  async reveal(id, isWanted = () => true) {
    /** @type {Children} */
    const reply = await this.ask('tree', { node: id, ancestors: true, limit: 0 });
    if (!isWanted()) return;
    for (const node of reply.ancestors) this.outline.add(node).setOpen(true);
    this.list.select(this.outline.add(reply.node).row(), true);
  }

  /** @param {number} [position] Which match to go to. Without one, the selection stays. */
  async find(position) {
    const serial = ++this.search.serial;
    const isLatest = () => serial === this.search.serial;
    const search = this.subject.find;
    const locate = this.outline.at(this.list.selected).item?.node.id;
    try {
      /** @type {Matches | undefined} */
      const found = search
        ? await this.ask('tree/search', { search, locate, offset: position, limit: position === undefined ? 0 : 1 })
        : undefined;
      if (found?.matches.length) await this.reveal(found.matches[0].id, isLatest);
      if (!isLatest()) return;
      Object.assign(this.search, { position: position ?? found?.position ?? -1, count: found?.count ?? 0 });
      fill(this.matchCount, found && this.describeMatches());
    } catch (error) {
      if (isLatest()) fill(this.matchCount, 'The search failed');
      report(error);
    }
  }

  describeMatches() {
    const { position, count: total } = this.search;
    if (!total) return 'No match';
    return position < 0 ? counted(total, 'match', 'matches') : `${count(position + 1)} of ${count(total)}`;
  }

  findAnew() {
    this.search.count = 0;
    fill(this.matchCount);
    this.list.draw();
    this.find(0);
  }

  /** @param {number} step */
  findNext(step) {
    const { position, count: total } = this.search;
    this.find(total ? (Math.max(position + step, -1) + total) % total : 0);
  }

  /**
   * @param {Item} parent
   * @param {number} offset
   */
  async fetchPage(parent, offset) {
    /** @type {Children} */
    const reply = await this.ask('tree', { node: parent.node.id, offset, limit: PAGE_SIZE });
    for (const node of reply.children) this.outline.add(node);
  }

  /**
   * @param {number} first
   * @param {number} end
   */
  render(first, end) {
    const places = Array.from({ length: end - first }, (_, i) => this.outline.at(first + i));
    const { isRanked, step, indents } =
      indentation(places.map(({ parent }) => parent.depth), this.firstHeading.clientWidth * MAX_INDENTED);
    styled(this.list.element, { step }).classList.toggle('ranked', isRanked);
    return places.map(({ parent, index, item }, i) => {
      const offset = index - index % PAGE_SIZE;
      const row = item ? this.renderRow(item)
        : this.pages.standIn(`${parent.node.id} ${offset}`, () => this.fetchPage(parent, offset));
      return styled(row, { indent: indents[i] });
    });
  }

  /** @param {Item} item */
  renderRow(item) {
    const { node } = item;
    const fraction = share(node.total, this.summary.node.total);
    const toggle = () => this.setOpen(item, !item.isOpen);
    const search = isMatch(node, this.subject.find) ? this.subject.find : '';
    const source = node.file ? marked(baseName(place(node)), search) : [baseName(node.module ?? '')];
    return styled(h('div', {
      class: isUnknown(node) ? 'unknown' : node.role,
      'aria-level': item.depth, 'aria-posinset': node.index + 1, 'aria-setsize': item.parent?.node.child_count,
      'aria-expanded': node.child_count ? item.isOpen : undefined,
      // The first click of two has drawn the row anew, so no dblclick would reach it.
      click: (/** @type {MouseEvent} */ event) => event.detail === 2 && toggle(),
    },
    cell('function',
      h('span', { class: 'depth', 'data-depth': item.depth, title: 'Its depth' }),
      h('span', {
        class: 'twisty', click: (/** @type {Event} */ event) => { event.stopPropagation(); toggle(); },
      }, node.child_count > 0 && icon('chevron')),
      node.role === 'thread' ? h('code', {}, ...marked(frameName(node), search))
        : functionName(frameName(node), search),
      node.role === 'inlined' && h('span', 'chip optional', 'inlined')),
    cell('source muted optional', ...source),
    this.hasCalls && cell('number muted optional', node.role !== 'thread' && count(node.calls)),
    this.hasSelf && cell('number muted optional', figure(node.self, this.summary)),
    cell('number', figure(node.total, this.summary)),
    cell('number share optional', h('span', 'meter'), percent(fraction))), { share: fraction });
  }

  showSelection() {
    const { subject, summary } = this;
    const node = this.outline.at(this.list.selected).item?.node;
    if (node && node === this.shown) return;
    this.shown = node;
    if (!node) return fill(this.details);
    const link = nodeLink(node.id, summary);
    if (this.isChosen) subject.choose({ node: link });
    subject.showing(node, this.isChosen);
    fill(this.details, ...frameDetails(subject, node, figuresOf(node, summary),
      subject.link({}, 'flame', { node: link, zoom: link }, 'Flame graph from here')));
  }

  toolbar() {
    const { subject } = this;
    const search = findBox(subject, 'Search functions and files', this.list.element, () => this.findAnew());
    search.addEventListener('keydown', onKeys({ Enter: (event) => this.findNext(event.shiftKey ? -1 : 1) }));
    const closeAll = () => { this.outline.closeAll(); this.list.select(0); };
    return h('div', 'toolbar spread',
      h('div', 'row', search,
        iconButton('up', 'Previous match', () => this.findNext(-1)),
        iconButton('down', 'Next match', () => this.findNext(1)), this.matchCount),
      h('div', 'row loose', ...shapeSwitches(subject, this.summary),
        choice('Sort by', [['total', 'Total'], ['first', 'First call']], this.sort,
          (sort) => subject.change({ sort })),
        h('button', { click: closeAll }, 'Collapse all')));
  }
}

/** @type {import('./trace.js').View} */
export async function showTree(area, subject, plain) {
  const summary = await shapedTree(subject, plain);
  const view = new TreeView(subject, summary);
  // An inverted tree is read from its list of top rows.
  const [linked] = await Promise.all([
    selectedNode(subject, summary), summary.shape?.inverted || view.openHeavy(view.outline.root)]);
  fill(area, ownWarnings(summary, plain), view.toolbar(), view.list.element, view.details);
  view.list.show(0);
  if (linked) await view.reveal(linked);
  view.showSelection();
  await view.find(linked ? undefined : 0);
}
