// One function over all stacks: its weight, its callers, its callees and its hottest lines.

import { tile } from './controls.js';
import { fill, h, styled } from './dom.js';
import {
  baseName, count, counted, figure, frameName, hasCalls, isUnknown, percent, place, share, weight,
} from './format.js';
import { functionName } from './names.js';
import { functionIn, functionMembers, NO_SELECTION, searchFor } from './selection.js';
import { emptyState } from './states.js';
import { inlinesSwitch, nameButton } from './view_parts.js';

const MAX_ROWS = 1000;
const FIRST_ROWS = 12;
/** Whatever the other views show, this one needs each frame's line. */
const SHAPE = { lines: true, per_thread: false };

/** @typedef {import('./subject.js').Subject} Subject */

class FunctionPage {
  /**
   * @param {Subject} subject
   * @param {FunctionFigures} figures
   * @param {Tally} own
   */
  constructor(subject, figures, own) {
    this.subject = subject;
    this.figures = figures;
    this.own = own;
  }

  /**
   * @param {string} title
   * @param {string} blank What stands for no rows.
   * @param {Tallies} tallies
   * @param {[string, (tally: Tally) => string] | false} extra A column before the total.
   * @param {(tally: Tally) => import('./dom.js').Child[]} label
   */
  card(title, blank, { count: all, rows }, extra, label) {
    /** @param {Tally} tally */
    const row = (tally) => {
      const fraction = share(tally.total, this.own.total);
      return h('tr', {}, h('td', {}, h('div', 'function', ...label(tally))),
        extra && h('td', 'number muted optional', extra[1](tally)),
        h('td', 'number', figure(tally.total, this.figures)),
        h('td', 'number', styled(h('div', 'share', h('span', 'meter'), percent(fraction)), { share: fraction })));
    };
    const body = h('tbody', {}, ...rows.slice(0, FIRST_ROWS).map(row));
    /** @type {HTMLElement} */
    const more = h('button', {
      class: 'quiet',
      click() {
        body.append(...rows.slice(FIRST_ROWS).map(row));
        body.children[FIRST_ROWS].querySelector('a')?.focus();
        more.remove();
      },
    }, all > rows.length ? `Show the first ${count(rows.length)} of ${count(all)}` : `Show all ${count(all)}`);
    /** @type {(text: string, style: string) => HTMLElement} */
    const heading = (text, style) => h('th', { scope: 'col', class: style }, text);
    return h('section', { class: 'card tallies', 'aria-label': title },
      h('table', {}, h('thead', {}, h('tr', {}, heading(title, ''), extra && heading(extra[0], 'number optional'),
        heading('Total', 'number'), heading('Share', 'number wide'))), body),
      !rows.length && h('p', 'blank', blank), rows.length > FIRST_ROWS && more);
  }

  /** @param {Tally} tally Of a caller or a callee. */
  relative(tally) {
    const { own } = this;
    // ?? stands for all of a module's functions that have no name.
    const isItself = !frameName(own).startsWith('?? (') && frameName(tally) === frameName(own) &&
      tally.module === own.module;
    return [
      this.subject.link({ class: isUnknown(tally) && 'unknown' }, 'function',
        { ...NO_SELECTION, ...functionMembers(tally) }, functionName(frameName(tally))),
      isItself && h('span', 'chip', 'recursion'),
    ];
  }

  tiles() {
    const { own, figures } = this;
    /** @type {(label: string, value: string, remark: string) => HTMLElement} */
    const weighed = (label, value, remark) => tile(label, weight(value, figures),
      h('div', 'muted', `${percent(share(value, figures.node.total))} ${remark}`));
    const isWeighedByCalls = figures.unit === 'calls';
    return h('div', 'tiles',
      weighed('Total', own.total, 'with all that it calls'),
      !isWeighedByCalls && weighed('Self', own.self, 'in its own code'),
      hasCalls(figures) && tile('Calls', count(own.calls),
        h('div', 'muted', `from ${counted(figures.callers.count, 'function')}`)));
  }

  content() {
    const { subject, own, figures } = this;
    /** @type {[string, (tally: Tally) => string] | false} */
    const calls = hasCalls(figures) && ['Calls', (tally) => count(tally.calls)];
    const relative = this.relative.bind(this);
    const hasLines = Boolean(subject.trace.profile) || figures.lines.count > 1;
    const noLines = isUnknown(own) ? 'Code without a name has no lines.' : 'Its binary has no line numbers.';
    const where = [hasLines ? own.file : place(own), own.module].filter(Boolean).join(' · ');
    return [
      h('header', {}, h('h2', {}, nameButton(frameName(own))),
        h('div', 'row loose spread', h('p', 'muted', where),
          h('div', 'row loose', inlinesSwitch(subject, figures),
            subject.link({}, 'tree', { node: undefined }, 'Show in the call tree'),
            subject.link({}, 'flame', { node: undefined, zoom: undefined, find: searchFor(own) },
              'Show in the flame graph')))),
      this.tiles(),
      h('div', 'relatives',
        this.card('Callers', 'It is at the start of every stack.', figures.callers, calls, relative),
        this.card('Callees', 'It calls nothing.', figures.callees, calls, relative)),
      hasLines && this.card('Hottest lines', noLines, figures.lines,
        figures.unit !== 'calls' && ['Self', (tally) => figure(tally.self, figures)],
        (tally) => [h('code', { title: place(tally) }, baseName(place(tally)))]),
      h('p', 'muted small', 'A share is of this function\'s total. A stack counts once in a row, however often it ' +
        'recurses, so with recursion the rows add up to more.'),
    ];
  }
}

/** @type {import('./trace.js').View} */
export async function showFunction(area, subject, summary) {
  const wanted = functionIn(subject.query);
  const list = subject.trace.views.find((view) => ['latencies', 'top', 'tree'].includes(view));
  const choose = subject.link({ class: 'button' }, list, {}, 'Choose a function');
  if (!wanted) {
    return fill(area, emptyState('search', 'No function is selected',
      h('p', {}, 'Select one in any other view to see its callers, its callees and its hottest lines.'), choose));
  }
  /** @type {FunctionFigures} */
  const figures = await subject.ask('tree/function', { ...wanted, limit: MAX_ROWS }, SHAPE);
  if (!figures.function) {
    return fill(area, emptyState('search', 'This function is on none of these stacks',
      functionName(String(wanted.function)), inlinesSwitch(subject, summary), choose));
  }
  fill(area, h('div', 'sheet one-function', ...new FunctionPage(subject, figures, figures.function).content()));
}
