// Which functions of a timed trace became slower or faster than in a baseline, as the format compare says.

import { post } from './api.js';
import { fill, h } from './dom.js';
import { count, duration, frameName } from './format.js';
import { functionName } from './names.js';
import { functionMembers, NO_SELECTION } from './selection.js';
import { loadingState } from './states.js';
import { failureIn } from './view_parts.js';

const MAX_CHANGES = 50;

/**
 * @param {import('./subject.js').Subject} subject
 * @param {string} baseline
 * @param {Summary} summary
 */
export function latencyChanges(subject, baseline, summary) {
  const panel = h('aside', { class: 'panel', 'aria-label': 'Changed functions', tabindex: 0, 'aria-busy': true },
    loadingState('Comparing the latencies'));

  /**
   * @param {LatencyChange} row
   * @param {Summary} earlier Has the baseline's clock.
   */
  function item(row, earlier) {
    /** @param {(side: TimedFunction, clock: Summary) => string} write */
    const both = (write) => [row.baseline && write(row.baseline, earlier), row.current && write(row.current, summary)]
      .filter(Boolean).join(' → ');
    const name = functionName(frameName(row));
    const selection = { ...NO_SELECTION, ...functionMembers(row), find: undefined };
    return h('li', {},
      h('div', 'function', h('span', `chip ${['slower', 'new'].includes(row.change) ? 'bad' : 'good'}`, row.change),
        row.current ? subject.link({}, 'latencies', selection, name) : name),
      h('p', 'muted small', h('span', {}, `self ${both((side, clock) => duration(side.self, clock))}`),
        h('span', {}, `median ${both((side, clock) => duration(side.median, clock))}`),
        h('span', {}, `calls ${both((side) => count(side.count))}`)));
  }

  /** @param {LatencyComparison} comparison */
  function show({ changes, baseline_ticks_per_second: rate }) {
    const items = changes.slice(0, MAX_CHANGES).map((row) => item(row, { ...summary, ticks_per_second: rate }));
    fill(panel, h('h2', {}, 'Changed functions'),
      items.length ? h('ul', 'changes', ...items) : h('p', 'muted', 'No function changed by more than the noise.'),
      changes.length > items.length && h('p', 'muted', `These are the largest of ${count(changes.length)}.`));
  }

  // The binary that the flame graph has for the baseline, unless the trace itself names it.
  const program = summary.baseline?.modules.find((module) => module.digest && module.bound_by !== 'trace');
  const job = subject.job({
    traces: [baseline, subject.id], baseline_build_id: program?.digest, format: 'compare-json', value: undefined,
  });
  post('xray', job, subject.signal).then(show, failureIn(panel, 'The latencies cannot be compared'))
    .finally(() => { panel.ariaBusy = null; });
  return panel;
}
