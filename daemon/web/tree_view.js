// The merged call tree, which fetches the children that come into sight.

import { choice, iconButton, searchBox } from './controls.js';
import { fill, h, marked, onKeys, styled } from './dom.js';
import { baseName, count, figure, frameName, hasCalls, isUnknown, percent, place, share } from './format.js';
import { icon } from './icons.js';
import { nodeDetails } from './node_details.js';
import { Outline } from './outline.js';
import { linkTo, note } from './route.js';
import { report } from './states.js';
import { cell, pendingRow, VirtualList } from './virtual_list.js';

const PAGE_SIZE = 200;
/** A call opens by itself if it has this part of the total, unless that would bury its siblings. */
const HEAVY = { width: 16, depth: 16 };
const MAX_CHILDREN_OPENED = 30;
/** Deeper rows are drawn further left, by as many levels as all in sight have to spare. */
const MAX_SHARED_INDENT = 12;
const NOTE_MS = 200;

/** @typedef {import('./outline.js').Item} Item */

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
    /** @type {Set<string>} The pages that were asked for. */
    this.requested = new Set();
    this.search = { text: '', position: 0, count: 0, serial: 0 };
    this.noteTimer = 0;
    this.matchCount = h('span', { class: 'muted matches', role: 'status' });
    this.details = h('footer', 'details-bar');

    const headings = ['Function', 'Source', ...hasCalls(summary) ? ['Calls'] : [],
      ...summary.unit === 'calls' ? [] : ['Self'], 'Total', 'Share'];
    const header = h('div', { class: 'head', role: 'row' }, ...headings.map((text, column) =>
      h('div', { role: 'columnheader', class: column > 1 && 'number' }, text)));
    /** @type {VirtualList} */
    this.list = new VirtualList({ role: 'treegrid', 'aria-label': 'Call tree' }, header, {
      count: () => this.outline.root.rows,
      render: (first, end) => this.render(first, end),
      onSelect: () => this.showSelection(),
    }, subject.signal);
    this.list.element.classList.add(summary.unit === 'ticks' ? 'timed-tree' : 'tree');
    this.list.element.addEventListener('keydown', onKeys({
      ArrowRight: () => this.withSelected((item) => this.enter(item)),
      ArrowLeft: () => this.withSelected((item) => this.leave(item)),
      Enter: () => this.withSelected((item) => this.setOpen(item, !item.isOpen)),
      ' ': () => this.withSelected((item) => this.setOpen(item, !item.isOpen)),
      '*': () => this.withSelected((item) => this.openHeavy(item).catch(report)),
    }));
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

  /** @param {Item} top */
  async openHeavy(top) {
    /** @type {Flame} */
    const flame = await this.subject.ask('tree/flame', { node: top.node.id, sort: this.sort, ...HEAVY });
    top.setOpen(true);
    for (const node of flame.nodes) {
      const item = this.outline.add(node);
      if (node.child_count <= MAX_CHILDREN_OPENED || node.total === top.node.total) item.setOpen(true);
    }
    this.list.draw();
  }

  /**
   * @param {number} id
   * @param {() => boolean} [isWanted] Asked when the reply has come.
   */
  async reveal(id, isWanted = () => true) {
    /** @type {Children} */
    const reply = await this.subject.ask('tree', { node: id, sort: this.sort, ancestors: true, limit: 0 });
    if (!isWanted()) return;
    for (const node of reply.ancestors) this.outline.add(node).setOpen(true);
    this.list.select(this.outline.add(reply.node).row(), true);
  }

  /**
   * @param {string} text
   * @param {number} position Which match to go to.
   */
  async find(text, position) {
    const serial = ++this.search.serial;
    const isLatest = () => serial === this.search.serial;
    Object.assign(this.search, { text, position });
    /** @type {Matches | undefined} */
    const found = text
      ? await this.subject.ask('tree/search', { search: text, sort: this.sort, offset: position, limit: 1 })
      : undefined;
    if (found?.matches.length) await this.reveal(found.matches[0].id, isLatest);
    if (!isLatest()) return;
    this.search.count = found?.count ?? 0;
    fill(this.matchCount, found && (found.count ? `${count(position + 1)} of ${count(found.count)}` : 'No match'));
    this.list.draw();
  }

  /** @param {number} step */
  findNext(step) {
    const { text, position, count: total } = this.search;
    if (total) this.find(text, (position + step + total) % total).catch(report);
  }

  /**
   * @param {Item} parent
   * @param {number} index
   */
  async fetchPage(parent, index) {
    const offset = index - index % PAGE_SIZE;
    const key = `${parent.node.id} ${offset}`;
    if (this.requested.has(key)) return;
    this.requested.add(key);
    /** @type {Children} */
    const reply = await this.subject.ask('tree', { node: parent.node.id, sort: this.sort, offset, limit: PAGE_SIZE })
      .catch((error) => {
        this.requested.delete(key);
        throw error;
      });
    for (const node of reply.children) this.outline.add(node);
    this.list.draw();
    this.showSelection();
  }

  /**
   * @param {number} first
   * @param {number} end
   */
  render(first, end) {
    const places = Array.from({ length: end - first }, (_, i) => this.outline.at(first + i));
    const spare = Math.max(0, Math.min(...places.map(({ parent }) => parent.depth)) - MAX_SHARED_INDENT);
    return places.map(({ parent, index, item }) => {
      if (item) return this.renderRow(item, parent.depth - spare);
      this.fetchPage(parent, index).catch(report);
      return styled(pendingRow(), { indent: parent.depth - spare });
    });
  }

  /**
   * @param {Item} item
   * @param {number} indent
   */
  renderRow(item, indent) {
    const { node } = item;
    const fraction = share(node.total, this.summary.node.total);
    const toggle = () => this.setOpen(item, !item.isOpen);
    const source = node.file ? baseName(place(node)) : baseName(node.module ?? '');
    return styled(h('div', {
      class: isUnknown(node) ? 'unknown' : node.role,
      'aria-level': item.depth, 'aria-posinset': node.index + 1, 'aria-setsize': item.parent?.node.child_count,
      'aria-expanded': node.child_count ? item.isOpen : undefined,
      // The first click of two has drawn the row anew, so no dblclick would reach it.
      click: (/** @type {MouseEvent} */ event) => event.detail === 2 && toggle(),
    },
    cell('function',
      h('span', {
        class: 'twisty', click: (/** @type {Event} */ event) => { event.stopPropagation(); toggle(); },
      }, node.child_count > 0 && icon('chevron')),
      h('code', {}, ...marked(frameName(node), this.search.text)),
      node.role === 'inlined' && h('span', 'chip', 'inlined')),
    cell('muted', ...marked(source, this.search.text)),
    hasCalls(this.summary) && cell('number muted', node.role !== 'thread' && count(node.calls)),
    this.summary.unit !== 'calls' && cell('number muted', figure(node.self, this.summary)),
    cell('number', figure(node.total, this.summary)),
    cell('number share', h('span', 'meter'), percent(fraction))), { indent, share: fraction });
  }

  showSelection() {
    this.withSelected(({ node }) => {
      const link = this.subject.nodeLink(node.id);
      if (this.details.dataset.node === link) return;
      const isFirst = !this.details.dataset.node;
      this.details.dataset.node = link;
      fill(this.details, ...nodeDetails(node, this.summary),
        h('a', { href: linkTo(this.subject.routeTo('flame', { node: link })) }, 'Flame graph from here'));
      // Browsers limit how often the address may change.
      clearTimeout(this.noteTimer);
      if (isFirst) return;
      this.noteTimer = setTimeout(() => this.subject.signal.aborted || note({ node: link }), NOTE_MS);
    });
  }

  toolbar() {
    const { subject } = this;
    const search = searchBox('Search functions and files', (text) => this.find(text, 0).catch(report), subject.signal);
    search.addEventListener('keydown', onKeys({
      Enter: (event) => this.findNext(event.shiftKey ? -1 : 1),
      ArrowDown: () => this.list.element.focus(),
    }));
    const closeAll = () => { this.outline.closeAll(); this.list.select(0); };
    return h('div', 'toolbar spread',
      h('div', 'row', search,
        iconButton('up', 'Previous match', () => this.findNext(-1)),
        iconButton('down', 'Next match', () => this.findNext(1)), this.matchCount),
      h('div', 'row loose', ...subject.shapeControls(this.summary),
        choice('Sort by', [['total', 'Total'], ['first', 'First call']], this.sort,
          (sort) => subject.change({ sort })),
        h('button', { click: closeAll }, 'Collapse all')));
  }
}

/** @type {import('./trace.js').View} */
export async function showTree(area, subject, summary) {
  const view = new TreeView(subject, summary);
  const linked = subject.linkedNode(summary);
  if (!linked) await view.openHeavy(view.outline.root);
  fill(area, view.toolbar(), view.list.element, view.details);
  if (linked) await view.reveal(linked);
  else view.list.select(0);
}
