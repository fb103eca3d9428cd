// The functions or lines of a profile in a table, the heaviest first.

import { post } from './api.js';
import { fill, folded, h, marked, onKeys, styled } from './dom.js';
import { baseName, counted, figure, frameName, percent, place, share, weight } from './format.js';
import { icon } from './icons.js';
import { functionName } from './names.js';
import { frameDetails } from './node_details.js';
import { go } from './route.js';
import { functionMembers, searchFor } from './selection.js';
import { findBox, inlinesSwitch, linesSwitch } from './view_parts.js';
import { cell, heading, VirtualList } from './virtual_list.js';

/** @typedef {'self' | 'total'} Column */

/** @type {[Column, string][]} */
const COLUMNS = [['self', 'Self'], ['total', 'Total']];

/**
 * A row's label may go on with its place or its module, which no frame has in its name.
 * @param {TopRow} row
 * @param {boolean} hasLines
 * @returns {Frame}
 */
function frameOf({ function: label, module }, hasLines) {
  const unknown = /^\?\? \((.*)\)$/s.exec(label);
  // Folded stacks have no modules, so there the label is the name.
  if (unknown && module) return { function: '??', module: unknown[1] };
  const placed = hasLines && /^(.*) \((.*):(\d+)\)$/s.exec(label);
  if (!placed) return { function: label, module };
  return { function: placed[1], file: placed[2], line: Number(placed[3]), module };
}

class TopTable {
  /**
   * @param {import('./subject.js').Subject} subject
   * @param {Summary} summary
   * @param {TopRow[]} all
   */
  constructor(subject, summary, all) {
    this.subject = subject;
    this.summary = summary;
    this.all = all;
    this.rows = all;
    this.hasModules = all.some((row) => row.module);
    /** @type {Column} */
    this.sort = subject.query.get('by') === 'total' ? 'total' : 'self';
    this.chosen = this.linkedRow();
    this.count = h('span', { class: 'muted matches', role: 'status' });
    this.details = h('footer', 'details-bar');
    this.headings = COLUMNS.map(([key, label]) =>
      heading('number', h('button', { click: () => this.sortBy(key) }, label, icon('down'))));
    const header = h('div', { class: 'head', role: 'row' }, heading('function', 'Function'),
      this.hasModules && heading('source optional', 'Module'),
      ...this.headings.flatMap((sortable) => [sortable, heading('number share optional', 'Share')]));
    /** @type {VirtualList} */
    this.list = new VirtualList({ role: 'grid', 'aria-label': 'Top functions' }, header, {
      count: () => this.rows.length,
      render: (first, end) => this.rows.slice(first, end).map((row) => this.renderRow(row)),
      onSelect: () => this.choose(),
    }, subject.signal);
    this.list.element.classList.add('top');
    this.list.element.addEventListener('keydown', (event) =>
      event.target === this.list.element && onKeys({ Enter: () => this.open() })(event));
  }

  /** That of the function which the address names, and of its line if it names one. */
  linkedRow() {
    const { query, hasLineRows } = this.subject;
    const own = query.has('name') ? this.all.filter((row) => {
      const members = functionMembers(frameOf(row, hasLineRows));
      return members.name === query.get('name') && (!query.has('in') || !members.in || members.in === query.get('in'));
    }) : [];
    return own.find((row) => String(frameOf(row, hasLineRows).line) === query.get('line')) ?? own.at(0);
  }

  /** @param {Column} sort */
  sortBy(sort) {
    this.sort = sort;
    this.subject.note({ by: sort });
    this.update();
  }

  update() {
    const { sort } = this;
    const search = folded(this.subject.find);
    this.rows = this.all.filter((row) => folded(`${row.function}\n${row.module ?? ''}`).includes(search))
      .sort((a, b) => Number(b[sort]) - Number(a[sort]));
    COLUMNS.forEach(([key], column) => { this.headings[column].ariaSort = key === sort ? 'descending' : null; });
    fill(this.count, counted(this.rows.length, this.subject.hasLineRows ? 'line' : 'function'));
    this.list.show(this.chosen ? this.rows.indexOf(this.chosen) : 0);
    this.showSelection();
  }

  /** @param {TopRow} row */
  renderRow(row) {
    const { find, hasLineRows } = this.subject;
    const frame = frameOf(row, hasLineRows);
    return h('div', {
      class: row.function.startsWith('??') && 'unknown',
      click: (/** @type {MouseEvent} */ event) => event.detail === 2 && this.open(),
    },
    cell('function', functionName(frameName(frame), find),
      frame.file && h('span', { class: 'place muted', title: place(frame) }, ...marked(baseName(place(frame)), find))),
    this.hasModules && cell('source muted optional', ...marked(row.module ?? '', find)),
    ...COLUMNS.flatMap(([key]) => {
      const fraction = share(row[key], this.summary.node.total);
      return [cell(key === this.sort ? 'number' : 'number muted', figure(row[key], this.summary)),
        styled(cell('number share optional', h('span', 'meter'), percent(fraction)), { share: fraction })];
    }));
  }

  choose() {
    this.chosen = this.rows[this.list.selected];
    if (!this.chosen) return;
    const frame = frameOf(this.chosen, this.subject.hasLineRows);
    this.subject.choose({ ...functionMembers(frame), line: frame.line });
    this.showSelection();
  }

  open() {
    if (this.rows.length) go(this.subject.leaveFor('function'));
  }

  showSelection() {
    const { subject, summary } = this;
    const row = this.rows[this.list.selected];
    if (!row) return fill(this.details, h('span', 'muted', 'No function matches'));
    const frame = frameOf(row, subject.hasLineRows);
    subject.showing(frame, row === this.chosen);
    const figures = COLUMNS.map(([key]) =>
      `${key} ${weight(row[key], summary)} (${percent(share(row[key], summary.node.total))})`);
    fill(this.details, ...frameDetails(subject, frame, figures.join(' · '),
      subject.link({}, 'flame', { find: searchFor(frame), zoom: undefined }, 'Show in the flame graph')));
  }
}

/** @type {import('./trace.js').View} */
export async function showTop(area, subject, summary) {
  const job = subject.job({ format: 'json', inlines: subject.inlines, lines: subject.hasLineRows });
  const table = new TopTable(subject, summary, (await post('symbolize', job, subject.signal)).functions);
  fill(area,
    h('div', 'toolbar spread',
      h('div', 'row', findBox(subject, 'Filter by function or module', table.list.element, () => table.update()),
        table.count),
      h('div', 'row loose', inlinesSwitch(subject, summary), linesSwitch(subject))),
    table.list.element, table.details);
  table.update();
}
