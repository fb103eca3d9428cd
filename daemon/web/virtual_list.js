// A list of any length, of which only the rows in sight are elements. One row is selected.

import { fill, h, onKeys } from './dom.js';
import { report } from './states.js';

const ROW_HEIGHT = 28; // As in views.css.
const OVERSCAN = 4;
/** Browsers bound the height of an element. A longer list scrolls faster than its bar. */
const MAX_HEIGHT = 8e6;

/**
 * @typedef {object} RowSource
 * @property {() => number} count
 * @property {(first: number, end: number) => HTMLElement[]} render
 * @property {(row: number) => void} onSelect By the user, or by select().
 */

export class VirtualList {
  /**
   * @param {{role: string, 'aria-label': string}} attributes
   * @param {HTMLElement} header Stays in sight.
   * @param {RowSource} source
   * @param {AbortSignal} signal
   */
  constructor(attributes, header, source, signal) {
    this.source = source;
    this.header = header;
    this.selected = 0;
    /** How far down the rows the window is, in pixels. */
    this.offset = 0;
    this.scrollTop = 0;
    this.drawnHeight = 0;
    this.rows = h('div', { class: 'rows', role: 'rowgroup' });
    this.spacer = h('div', 'spacer', this.rows);
    this.element = h('div', { class: 'virtual', tabindex: 0, ...attributes }, header, this.spacer);

    const page = () => Math.floor(this.windowHeight() / ROW_HEIGHT) - 1;
    this.element.addEventListener('keydown', (event) => event.target === this.element && onKeys({
      ArrowDown: () => this.select(this.selected + 1),
      ArrowUp: () => this.select(this.selected - 1),
      PageDown: () => this.select(this.selected + page()),
      PageUp: () => this.select(this.selected - page()),
      Home: () => this.select(0),
      End: () => this.select(Infinity),
    })(event));
    this.rows.addEventListener('click', (event) => {
      const row = /** @type {HTMLElement} */ (event.target).closest('[role=row]');
      if (!(row instanceof HTMLElement)) return;
      this.show(Number(row.dataset.row), false);
      source.onSelect(this.selected);
    });
    this.element.addEventListener('scroll', () => this.followBar() && this.draw());
    const observer = new ResizeObserver(() => requestAnimationFrame(() => this.refit()));
    observer.observe(this.element);
    signal.addEventListener('abort', () => observer.disconnect());
  }

  windowHeight() {
    return Math.max(ROW_HEIGHT, this.element.clientHeight - this.header.offsetHeight);
  }

  /** After a change of size, a selection that was in sight still is. */
  refit() {
    this.followBar();
    const top = this.selected * ROW_HEIGHT - this.offset;
    if (top >= 0 && top < this.drawnHeight) this.show(this.selected, false);
    else this.draw();
  }

  /** Says whether the user has scrolled since the last drawing. */
  followBar() {
    if (this.element.scrollTop === this.scrollTop) return false;
    this.scrollTop = this.element.scrollTop;
    this.offset = this.scrollTop * this.speed();
    return true;
  }

  /** Pixels of rows for each pixel of the scroll bar. */
  speed() {
    const [height, shown] = [this.source.count() * ROW_HEIGHT, this.windowHeight()];
    return height > MAX_HEIGHT ? (height - shown) / (MAX_HEIGHT - shown) : 1;
  }

  /**
   * @param {number} row
   * @param {boolean} [centered] Otherwise it scrolls no further than it must.
   */
  select(row, centered = false) {
    this.show(row, centered);
    // In a small window, the page scrolls too.
    this.element.scrollIntoView({ block: 'nearest' });
    this.source.onSelect(this.selected);
  }

  /**
   * The same for a row that is selected by default, or was so before.
   * @param {number} row
   * @param {boolean} [centered]
   */
  show(row, centered = true) {
    this.followBar();
    this.selected = Math.max(0, Math.min(row, this.source.count() - 1));
    const [top, shown] = [this.selected * ROW_HEIGHT, this.windowHeight()];
    const nearest = Math.max(top + ROW_HEIGHT - shown, Math.min(this.offset, top));
    this.offset = centered && nearest !== this.offset ? top - shown / 2 : nearest;
    this.draw();
  }

  draw() {
    this.followBar();
    const count = this.source.count();
    const [height, shown] = [count * ROW_HEIGHT, this.windowHeight()];
    this.drawnHeight = shown;
    this.spacer.style.height = `${Math.min(height, MAX_HEIGHT)}px`;
    this.offset = Math.max(0, Math.min(this.offset, height - shown));
    if (Math.abs(this.element.scrollTop - this.offset / this.speed()) >= 1) {
      this.element.scrollTop = this.offset / this.speed();
    }
    this.scrollTop = this.element.scrollTop;

    const first = Math.max(0, Math.floor(this.offset / ROW_HEIGHT) - OVERSCAN);
    const end = Math.min(count, Math.ceil((this.offset + shown) / ROW_HEIGHT) + OVERSCAN);
    const rows = this.source.render(first, end);
    this.element.removeAttribute('aria-activedescendant');
    rows.forEach((element, position) => {
      const row = first + position;
      element.id = `row-${row}`;
      element.dataset.row = String(row);
      element.setAttribute('role', 'row');
      element.setAttribute('aria-rowindex', String(row + 2));
      element.setAttribute('aria-selected', String(row === this.selected));
      if (row === this.selected) this.element.setAttribute('aria-activedescendant', element.id);
    });
    this.element.setAttribute('aria-rowcount', String(count + 1));
    this.rows.style.top = `${this.scrollTop - this.offset + first * ROW_HEIGHT}px`;
    fill(this.rows, ...rows);
  }
}

/**
 * @param {string} style
 * @param {...import('./dom.js').Child} content
 */
export const cell = (style, ...content) => h('div', { class: style, role: 'gridcell' }, ...content);

/**
 * @param {string} style That of the cells below it.
 * @param {...import('./dom.js').Child} content
 */
export const heading = (style, ...content) => h('div', { class: style, role: 'columnheader' }, ...content);

/** The pages of a list that have been asked for. One that fails is not asked for again unbidden. */
export class Pages {
  /** @param {() => unknown} redraw */
  constructor(redraw) {
    this.redraw = redraw;
    /** @type {Map<string | number, boolean>} Whether each has failed. */
    this.asked = new Map();
  }

  /**
   * @param {string | number} key Of the page that has the row.
   * @param {() => Promise<unknown>} fetchPage
   * @returns {HTMLElement} What stands for the row meanwhile.
   */
  standIn(key, fetchPage) {
    if (!this.asked.has(key)) {
      this.asked.set(key, false);
      fetchPage().catch((error) => {
        this.asked.set(key, true);
        report(error);
      }).then(this.redraw);
    }
    if (!this.asked.get(key)) return h('div', { 'aria-busy': true }, cell('skeleton', h('span', 'unseen', 'Loading')));
    return h('div', { class: 'failed', click: () => this.retry() },
      cell('function', 'Not loaded. Click, or press Enter, to try again'));
  }

  retry() {
    for (const [key, hasFailed] of this.asked) if (hasFailed) this.asked.delete(key);
    this.redraw();
  }
}
