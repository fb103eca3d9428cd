// One function of a timed trace: the histogram of its calls, and where the time of the slowest went.

import { post } from './api.js';
import { withTooltips } from './controls.js';
import { fill, h, styled } from './dom.js';
import { baseName, count, counted, duration, frameName, percent, place, share } from './format.js';
import { icon } from './icons.js';
import { functionName } from './names.js';
import { NO_SELECTION, nodeLink } from './selection.js';
import { explain, isAbort, loadingState } from './states.js';
import { failureIn, functionLink, nameButton } from './view_parts.js';

const MAX_PARTS = 6;
/** Explaining calls reads the whole trace, so it waits until the selection rests. */
const REST_MS = 150;

/** @typedef {import('./subject.js').Subject} Subject */

/** @param {FunctionLatency} latency */
function histogram(latency) {
  const { histogram: buckets, function: timed } = latency;
  const most = Math.max(...buckets.map((bucket) => bucket.count));
  /** @param {Bucket} bucket */
  const label = (bucket) => `${duration(bucket.min, latency)} to ${duration(bucket.max, latency)}: ` +
    `${counted(bucket.count, 'call')} (${percent(bucket.count / timed.count)})`;
  /** @param {string} ticks The middle of its bucket, as a fraction of the axis. */
  const position = (ticks) =>
    (buckets.findIndex((bucket) => BigInt(ticks) <= BigInt(bucket.max)) + 0.5) / buckets.length;

  // On a linear scale, the few calls of the tail would not show.
  const bars = h('div', { class: 'bars', role: 'list', 'aria-label': 'Calls by duration' },
    ...buckets.map((bucket) => styled(h('div', {
      role: 'listitem', 'aria-label': label(bucket), 'aria-hidden': !bucket.count,
      class: BigInt(bucket.min) > BigInt(timed.p99) && 'tail',
    }), { height: Math.log1p(bucket.count) / Math.log1p(most) })));
  withTooltips(bars, (target) => target === bars ? undefined : [target.getAttribute('aria-label')]);
  const [median, p99] = [position(timed.median), position(timed.p99)];
  return h('figure', 'histogram',
    styled(h('div', 'plot',
      h('div', { class: 'markers', 'aria-hidden': true },
        styled(h('span', median < 0.15 && p99 > 0.3 ? 'after' : 'before', 'median'), { left: median }),
        styled(h('span', p99 > 0.9 && median < 0.75 ? 'before' : 'after', 'p99'), { left: p99 })),
      bars), { buckets: buckets.length }),
    h('figcaption', 'row spread muted small', h('span', {}, `min ${duration(timed.min, latency)}`),
      h('span', {}, 'logarithmic axes'), h('span', {}, `max ${duration(timed.max, latency)}`)));
}

/**
 * @param {ExplainedCall} call
 * @param {Summary} summary
 */
function whereTimeWent({ parts, typical, duration: whole }, summary) {
  /** @type {(self: string, calls: number, style: string) => HTMLElement} */
  const amount = (self, calls, style) => h('td', { class: style, title: counted(calls, 'call') },
    calls ? duration(self, summary) : '–', calls > 1 && h('span', 'muted', ` (${count(calls)})`));
  return h('table', 'parts',
    h('thead', {}, h('tr', {}, h('th', { scope: 'col' }, 'Where its time went'),
      h('th', { scope: 'col', class: 'number', title: 'Self time (calls)' }, 'This call'),
      h('th', { scope: 'col', class: 'number', title: `The median call: ${duration(typical.duration, summary)}` },
        'Typical'))),
    h('tbody', {}, ...parts.slice(0, MAX_PARTS).map((part) => styled(h('tr', {},
      h('td', {}, h('div', 'function', functionName(frameName(part)))),
      amount(part.self, part.calls, 'number'), amount(part.typical_self, part.typical_calls, 'number muted')),
    { share: share(part.self, whole) }))));
}

/**
 * @param {Map<SlowCall, HTMLElement>} areas
 * @param {Subject} subject
 * @param {FunctionLatency} latency
 * @param {AbortSignal} signal
 */
async function explainCalls(areas, subject, latency, signal) {
  await new Promise((resolve) => setTimeout(resolve, REST_MS));
  const pattern = `^${frameName(latency.function).replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')}$`;
  const job = subject.job({
    format: 'slowest-json', function: pattern, per_function: true, top: areas.size, value: undefined,
  });
  try {
    /** @type {{calls: ExplainedCall[]}} */
    const { calls } = await post('xray', job, signal);
    for (const [{ entered, tid }, area] of areas) {
      const call = calls.find((each) =>
        each.stack[0].id === latency.function.id && each.entered === entered && each.tid === tid);
      fill(area, call && whereTimeWent(call, latency));
    }
  } catch (error) {
    if (isAbort(error)) return;
    for (const area of areas.values()) fill(area, h('p', 'bad', `Where its time went is not known. ${explain(error)}`));
  }
  for (const area of areas.values()) area.ariaBusy = null;
}

/**
 * @param {SlowCall} call
 * @param {HTMLElement} parts
 * @param {FunctionLatency} latency
 * @param {Subject} subject
 */
function slowCall(call, parts, latency, subject) {
  const start = String(BigInt(call.entered) - BigInt(latency.first_ticks ?? 0));
  const changes = { ...NO_SELECTION, node: nodeLink(call.node, latency), inverted: undefined };
  return h('details', { open: call === latency.slowest[0] },
    h('summary', {}, icon('chevron'), h('b', {}, duration(call.duration, latency)),
      styled(h('span', 'meter'), { share: share(call.duration, latency.function.max) }),
      h('span', 'muted', `at ${duration(start, latency)}`), h('span', 'muted', `thread ${call.tid}`)),
    parts,
    h('h3', {}, 'Its stack'),
    h('ol', 'stack', ...call.stack.map((frame) => h('li', {}, functionName(frameName(frame)),
      h('span', { class: 'muted', title: place(frame) }, baseName(place(frame)))))),
    h('p', 'row spread small',
      h('span', 'muted', `Self ${duration(call.self, latency)}`, call.argument && ` · argument ${call.argument}`),
      subject.link({}, 'tree', changes, 'Show in the call tree')));
}

/**
 * Shows at once what the function's row has, so that no other function's figures remain.
 * @param {HTMLElement} panel
 * @param {Subject} subject
 * @param {TimedFunction} timed
 * @param {Summary} summary
 * @param {AbortSignal} signal Aborted when the panel is to show another.
 */
export function showLatency(panel, subject, timed, summary, signal) {
  /** @type {[string, string][]} */
  const figures = [['Median', timed.median], ['p99', timed.p99], ['Max', timed.max]];
  const rest = h('div', { class: 'calls', 'aria-busy': true }, loadingState('Finding its slowest calls'));
  fill(panel,
    h('header', {}, h('h2', {}, nameButton(frameName(timed))),
      h('p', 'row loose spread',
        h('span', 'muted', [place(timed), counted(timed.count, 'call')].filter(Boolean).join(' · ')),
        functionLink(subject))),
    h('dl', 'headline', ...figures.map(([label, ticks]) =>
      h('div', {}, h('dt', {}, label), h('dd', {}, duration(ticks, summary))))),
    rest);
  subject.ask('latencies/function', { function_id: timed.id }).then((/** @type {FunctionLatency} */ latency) => {
    if (signal.aborted) return;
    const areas = new Map(latency.slowest.map((call) =>
      [call, h('div', { 'aria-busy': true }, h('p', 'muted', 'Finding where its time went…'))]));
    fill(rest, histogram(latency), h('section', 'slowest', h('h3', {}, 'Slowest calls'),
      ...[...areas].map(([call, parts]) => slowCall(call, parts, latency, subject))));
    explainCalls(areas, subject, latency, signal);
  }, failureIn(rest, 'Its calls cannot be shown')).finally(() => { rest.ariaBusy = null; });
}
