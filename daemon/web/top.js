// The functions or lines of a profile in a table, the heaviest first.

import { post } from './api.js';
import { searchBox } from './controls.js';
import { fill, folded, h, marked, onKeys, styled } from './dom.js';
import { counted, figure, percent, share } from './format.js';
import { icon } from './icons.js';
import { linkTo, note } from './route.js';
import { cell, VirtualList } from './virtual_list.js';

/** @typedef {'self' | 'total'} Column */

/** @type {[Column, string][]} */
const COLUMNS = [['self', 'Self'], ['total', 'Total']];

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
    this.search = '';
    /** @type {Column} */
    this.sort = subject.query.get('by') === 'total' ? 'total' : 'self';
    this.count = h('span', { class: 'muted matches', role: 'status' });
    this.details = h('footer', 'details-bar');
    this.headings = COLUMNS.map(([key, label]) => h('div', { role: 'columnheader', class: 'number' },
      h('button', { click: () => this.sortBy(key) }, label, icon('down'))));
    /** @param {string} text */
    const heading = (text) => h('div', { role: 'columnheader', class: text === 'Share' && 'number' }, text);
    const header = h('div', { class: 'head', role: 'row' }, heading('Function'), heading('Module'),
      ...this.headings.flatMap((sortable) => [sortable, heading('Share')]));
    /** @type {VirtualList} */
    this.list = new VirtualList({ role: 'grid', 'aria-label': 'Top functions' }, header, {
      count: () => this.rows.length,
      render: (first, end) => this.rows.slice(first, end).map((row) => this.renderRow(row)),
      onSelect: () => this.showSelection(),
    }, subject.signal);
    this.list.element.classList.add('top');
  }

  /** @param {Column} sort */
  sortBy(sort) {
    this.sort = sort;
    note({ by: sort });
    this.update();
  }

  update() {
    const { sort } = this;
    const search = folded(this.search);
    this.rows = this.all.filter((row) => folded(`${row.function}\n${row.module ?? ''}`).includes(search))
      .sort((a, b) => Number(b[sort]) - Number(a[sort]));
    COLUMNS.forEach(([key], column) => { this.headings[column].ariaSort = key === sort ? 'descending' : null; });
    fill(this.count, counted(this.rows.length, this.subject.lines ? 'line' : 'function'));
    fill(this.details);
    this.list.select(0);
  }

  /** @param {TopRow} row */
  renderRow(row) {
    return h('div', { class: row.function.startsWith('??') && 'unknown' },
      cell('function', h('code', { title: row.function }, ...marked(row.function, this.search))),
      cell('muted', ...marked(row.module ?? '', this.search)),
      ...COLUMNS.flatMap(([key]) => {
        const fraction = share(row[key], this.summary.node.total);
        return [cell(key === this.sort ? 'number' : 'number muted', figure(row[key], this.summary)),
          styled(cell('number share', h('span', 'meter'), percent(fraction)), { share: fraction })];
      }));
  }

  showSelection() {
    const row = this.rows[this.list.selected];
    if (!row) return;
    // A row's label may go on with its place, which no frame has in its name.
    const find = row.function.replace(this.subject.lines ? / \([^()]*:\d+\)$|^(\?\?).*/ : /^(\?\?).*/, '$1');
    fill(this.details, h('code', 'strong', row.function), h('span', 'figures'),
      h('a', { href: linkTo(this.subject.routeTo('flame', { find })) }, 'Show in the flame graph'));
  }
}

/** @type {import('./trace.js').View} */
export async function showTop(area, subject, summary) {
  const { inlines, lines, signal } = subject;
  const { functions } = await post('symbolize', subject.job({ format: 'json', inlines, lines }), signal);
  const table = new TopTable(subject, summary, functions);
  const search = searchBox('Filter by function or module', (text) => {
    table.search = text;
    table.update();
  }, signal);
  search.addEventListener('keydown', onKeys({ ArrowDown: () => table.list.element.focus() }));
  fill(area,
    h('div', 'toolbar spread', h('div', 'row', search, table.count), h('div', 'row loose', ...subject.frameControls())),
    table.list.element, table.details);
  table.update();
}
