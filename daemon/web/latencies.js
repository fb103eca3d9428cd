// The functions of a timed trace in a table, which the daemon sorts and pages.

import { fill, h, onKeys } from './dom.js';
import { count, counted, duration, frameName, isMatch } from './format.js';
import { icon } from './icons.js';
import { showLatency } from './latency_details.js';
import { functionName } from './names.js';
import { emptyState } from './states.js';
import { failureIn, findBox } from './view_parts.js';
import { cell, heading, Pages, VirtualList } from './virtual_list.js';

const PAGE_SIZE = 200;

/** @type {[Figure, string][]} */
const FIGURES = [
  ['min', 'Min'], ['median', 'Median'], ['p90', 'p90'], ['p99', 'p99'], ['p999', 'p99.9'], ['max', 'Max'],
  ['self', 'Self'], ['total', 'Total'],
];
const COLUMNS = [['name', 'Function'], ['count', 'Calls'], ...FIGURES];
/** A narrow window keeps these, and the one that it is sorted by. */
const ESSENTIAL = ['name', 'median', 'p99'];

class LatencyTable {
  /**
   * @param {import('./subject.js').Subject} subject
   * @param {Summary} summary
   * @param {(error: unknown) => void} onFailure
   */
  constructor(subject, summary, onFailure) {
    this.subject = subject;
    this.summary = summary;
    this.onFailure = onFailure;
    const [sort, order] = (subject.query.get('by') ?? '').split('-');
    /** What has been asked for last. */
    this.wanted = {
      sort: COLUMNS.some(([key]) => key === sort) ? sort : 'total',
      order: order === 'asc' ? 'asc' : 'desc',
      search: subject.find,
    };
    this.table = this.emptyTable(0);
    /** @type {{id: number, loading: AbortController} | undefined} The function in the panel. */
    this.shown = undefined;
    this.isChosen = false;
    this.total = h('span', { class: 'muted matches', role: 'status' });
    this.panel = h('aside', { class: 'panel', 'aria-label': 'The selected function', tabindex: 0 });
    this.headings = COLUMNS.map(([key, label]) => heading(this.styleOf(key),
      h('button', { click: () => this.sortBy(key) }, label, icon('down'))));
    /** @type {VirtualList} */
    this.list = new VirtualList({ role: 'grid', 'aria-label': 'Latencies' },
      h('div', { class: 'head', role: 'row' }, ...this.headings), {
        count: () => this.table.count,
        render: (first, end) => Array.from({ length: end - first }, (_, i) => this.renderRow(first + i)),
        onSelect: () => { this.isChosen = true; this.showSelection(); },
      }, subject.signal);
    this.list.element.classList.add('latencies');
    this.list.element.addEventListener('keydown', (event) =>
      event.target === this.list.element && onKeys({ Enter: () => this.table.pages.retry() })(event));
    subject.signal.addEventListener('abort', () => this.shown?.loading.abort());
  }

  /** @param {number} rowCount */
  emptyTable(rowCount) {
    /** @type {Map<number, TimedFunction>} By row. */
    const rows = new Map();
    const pages = new Pages(() => { this.list.draw(); this.showSelection(); });
    return { query: this.wanted, count: rowCount, rows, pages };
  }

  /** @param {string} key Of a column. */
  styleOf(key) {
    const isKept = ESSENTIAL.includes(key) || key === this.table.query.sort;
    return `${key === 'name' ? 'function' : 'number'}${isKept ? '' : ' optional'}`;
  }

  /** @param {number} offset */
  async fetchPage(offset) {
    const { query, rows } = this.table;
    /** @type {Latencies} */
    const reply = await this.subject.ask('latencies', { ...query, offset, limit: PAGE_SIZE });
    reply.functions.forEach((timed, i) => rows.set(offset + i, timed));
  }

  /**
   * Replaces the rows once the new ones have come, and finds among them the function that the address names.
   * @param {Partial<LatencyTable['wanted']>} changes
   */
  async load(changes) {
    const wanted = this.wanted = { ...this.wanted, ...changes };
    const { query } = this.subject;
    const id = query.get('function') ?? '';
    const located = /^-?\d{1,9}$/.test(id) ? { function_id: id } : { function: query.get('name') ?? undefined };
    this.list.element.ariaBusy = 'true';
    /** @type {Latencies | undefined} */
    const reply = await this.subject.ask('latencies', { ...wanted, ...located, limit: PAGE_SIZE })
      .catch((error) => { if (wanted === this.wanted) this.onFailure(error); });
    if (!reply || wanted !== this.wanted) return;
    this.list.element.ariaBusy = null;
    this.table = this.emptyTable(reply.count);
    reply.functions.forEach((timed, row) => this.table.rows.set(row, timed));
    COLUMNS.forEach(([key], column) => {
      this.headings[column].className = this.styleOf(key);
      this.headings[column].ariaSort = key === wanted.sort ? `${wanted.order}ending` : null;
    });
    fill(this.total, counted(reply.count, 'function'));
    this.isChosen = reply.position !== undefined;
    this.list.show(reply.position ?? 0);
    this.showSelection();
  }

  /** @param {string} sort */
  sortBy(sort) {
    const isDescending = sort === this.wanted.sort ? this.wanted.order === 'asc' : sort !== 'name';
    const order = isDescending ? 'desc' : 'asc';
    this.subject.note({ by: `${sort}-${order}` });
    this.load({ sort, order });
  }

  /** @param {number} row */
  renderRow(row) {
    const { query, rows, pages } = this.table;
    const [timed, offset] = [rows.get(row), row - row % PAGE_SIZE];
    if (!timed) return pages.standIn(offset, () => this.fetchPage(offset));
    /** @param {string} key */
    const style = (key) => `${this.styleOf(key)}${key === query.sort ? '' : ' muted'}`;
    return h('div', {},
      cell('function', functionName(frameName(timed), isMatch(timed, query.search) ? query.search : '')),
      cell(style('count'), count(timed.count)),
      ...FIGURES.map(([key]) => cell(style(key), duration(timed[key], this.summary))));
  }

  showSelection() {
    const { subject, table } = this;
    const timed = table.rows.get(this.list.selected);
    if (timed) {
      if (this.isChosen) subject.choose({ function: timed.id });
      subject.showing(timed, this.isChosen);
      if (timed.id === this.shown?.id) return;
    }
    this.shown?.loading.abort();
    this.shown = timed && { id: timed.id, loading: new AbortController() };
    if (timed && this.shown) return showLatency(this.panel, subject, timed, this.summary, this.shown.loading.signal);
    fill(this.panel,
      !table.count && emptyState('search', table.query.search ? 'No function matches' : 'No call has finished'));
  }
}

/** @type {import('./trace.js').View} */
export async function showLatencies(area, subject, summary) {
  const table = new LatencyTable(subject, summary, failureIn(area, 'The latencies cannot be shown'));
  const search = findBox(subject, 'Filter by function or file', table.list.element,
    (text) => table.load({ search: text }));
  fill(area, h('div', 'split',
    h('div', 'view', h('div', 'toolbar', search, table.total,
      h('span', 'muted small optional', 'Total adds up every call, also those within a recursion.')),
    table.list.element), table.panel));
  await table.load({});
}
