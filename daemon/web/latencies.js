// The functions of an XRay log in a table, which the daemon sorts and pages.

import { searchBox } from './controls.js';
import { fill, h, marked, onKeys } from './dom.js';
import { count, counted, duration, frameName } from './format.js';
import { icon } from './icons.js';
import { latencyDetails } from './latency_details.js';
import { note } from './route.js';
import { emptyState, report } from './states.js';
import { cell, pendingRow, VirtualList } from './virtual_list.js';

const PAGE_SIZE = 200;

/** @type {[Figure, string][]} */
const FIGURES = [
  ['min', 'Min'], ['median', 'Median'], ['p90', 'p90'], ['p99', 'p99'], ['p999', 'p99.9'], ['max', 'Max'],
  ['self', 'Self'], ['total', 'Total'],
];
const COLUMNS = [['name', 'Function'], ['count', 'Calls'], ...FIGURES];

class LatencyTable {
  /**
   * @param {import('./subject.js').Subject} subject
   * @param {Summary} summary
   */
  constructor(subject, summary) {
    this.subject = subject;
    this.summary = summary;
    const [sort, order] = (subject.query.get('by') ?? '').split('-');
    this.query = {
      sort: COLUMNS.some(([key]) => key === sort) ? sort : 'total',
      order: order === 'asc' ? 'asc' : 'desc',
      search: '',
    };
    this.count = 0;
    /** @type {Map<number, TimedFunction[]>} By offset. One that is on its way is empty. */
    this.pages = new Map();
    /** @type {number | undefined} The id of the function in the panel. */
    this.shown = undefined;
    this.total = h('span', { class: 'muted matches', role: 'status' });
    this.panel = h('aside', { class: 'panel', 'aria-label': 'The selected function', tabindex: 0 });
    this.headings = COLUMNS.map(([key, label]) => h('div', { role: 'columnheader', class: key !== 'name' && 'number' },
      h('button', { click: () => this.sortBy(key).catch(report) }, label, icon('down'))));
    /** @type {VirtualList} */
    this.list = new VirtualList({ role: 'grid', 'aria-label': 'Latencies' },
      h('div', { class: 'head', role: 'row' }, ...this.headings), {
        count: () => this.count,
        render: (first, end) => Array.from({ length: end - first }, (_, i) => this.renderRow(first + i)),
        onSelect: () => this.showSelection(),
      }, subject.signal);
    this.list.element.classList.add('latencies');
  }

  /** @param {number} row */
  functionAt(row) {
    return this.pages.get(row - row % PAGE_SIZE)?.[row % PAGE_SIZE];
  }

  /** @param {number} offset */
  async fetchPage(offset) {
    const { pages } = this;
    if (pages.has(offset)) return;
    pages.set(offset, []);
    const reply = await this.subject.ask('latencies', { ...this.query, offset, limit: PAGE_SIZE })
      .catch((error) => {
        pages.delete(offset);
        throw error;
      });
    pages.set(offset, reply.functions);
    if (pages !== this.pages) return;
    this.count = reply.count;
    fill(this.total, counted(reply.count, 'function'));
    this.list.draw();
    if (offset) this.showSelection();
  }

  /** @param {number} [wanted] The id of the function to select, rather than the first. */
  async load(wanted) {
    const pages = this.pages = new Map();
    await this.fetchPage(0);
    if (pages !== this.pages) return;
    COLUMNS.forEach(([key], column) => {
      this.headings[column].ariaSort = key === this.query.sort ? `${this.query.order}ending` : null;
    });
    const row = (this.pages.get(0) ?? []).findIndex(({ id }) => id === wanted);
    if (row >= 0 || wanted === undefined) return this.list.select(row);
    this.list.selected = -1;
    this.list.draw();
    await this.showFunction(wanted);
  }

  /** @param {string} sort */
  sortBy(sort) {
    const isDescending = sort === this.query.sort ? this.query.order === 'asc' : sort !== 'name';
    Object.assign(this.query, { sort, order: isDescending ? 'desc' : 'asc' });
    note({ by: `${sort}-${this.query.order}` });
    return this.load();
  }

  /** @param {number} row */
  renderRow(row) {
    const timed = this.functionAt(row);
    if (!timed) {
      this.fetchPage(row - row % PAGE_SIZE).catch(report);
      return pendingRow();
    }
    /** @param {string} key */
    const style = (key) => key === this.query.sort ? 'number' : 'number muted';
    return h('div', {},
      cell('function', h('code', { title: frameName(timed) }, ...marked(frameName(timed), this.query.search))),
      cell(style('count'), count(timed.count)),
      ...FIGURES.map(([key]) => cell(style(key), duration(timed[key], this.summary))));
  }

  showSelection() {
    const timed = this.functionAt(this.list.selected);
    if (timed) {
      this.showFunction(timed.id).catch(report);
    } else if (!this.count) {
      this.shown = undefined;
      fill(this.panel, emptyState('search', this.query.search ? 'No function matches' : 'No call has finished'));
    }
  }

  /** @param {number} id */
  async showFunction(id) {
    if (id === this.shown) return;
    this.shown = id;
    const latency = await this.subject.ask('latencies/function', { function_id: id });
    if (id !== this.shown) return;
    fill(this.panel, ...latencyDetails(latency, this.subject));
    note({ function: id });
  }
}

/** @type {import('./trace.js').View} */
export async function showLatencies(area, subject, summary) {
  const table = new LatencyTable(subject, summary);
  const search = searchBox('Filter by function or file', (text) => {
    table.query.search = text;
    table.load().catch(report);
  }, subject.signal);
  search.addEventListener('keydown', onKeys({ ArrowDown: () => table.list.element.focus() }));
  fill(area, h('div', 'split',
    h('div', 'view', h('div', 'toolbar', search, table.total), table.list.element), table.panel));
  const linked = subject.query.get('function');
  await table.load(linked && /^-?\d+$/.test(linked) ? Number(linked) : undefined);
}
