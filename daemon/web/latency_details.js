// One function of an XRay log: the histogram of its calls, and the slowest of them.

import { withTooltips } from './controls.js';
import { h, styled } from './dom.js';
import { baseName, counted, duration, frameName, percent, place } from './format.js';
import { icon } from './icons.js';
import { linkTo } from './route.js';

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
 * @param {SlowCall} call
 * @param {FunctionLatency} latency
 * @param {import('./subject.js').Subject} subject
 */
function slowCall(call, latency, subject) {
  const start = String(BigInt(call.entered) - BigInt(latency.first_ticks ?? 0));
  const route = subject.routeTo('tree', { node: subject.nodeLink(call.node) });
  return h('details', { open: call === latency.slowest[0] },
    h('summary', {}, icon('chevron'), h('b', {}, duration(call.duration, latency)),
      styled(h('span', 'meter'), { share: Number(call.duration) / Number(latency.function.max) || 0 }),
      h('span', 'muted', `at ${duration(start, latency)}`), h('span', 'muted', `thread ${call.tid}`)),
    h('ol', 'stack', ...call.stack.map((frame) => h('li', {},
      h('code', { title: frameName(frame) }, frameName(frame)),
      h('span', { class: 'muted', title: place(frame) }, baseName(place(frame)))))),
    h('p', 'row spread small',
      h('span', 'muted', `Self ${duration(call.self, latency)}`, call.argument && ` · argument ${call.argument}`),
      h('a', { href: linkTo(route) }, 'Show in the call tree')));
}

/**
 * @param {FunctionLatency} latency
 * @param {import('./subject.js').Subject} subject
 */
export function latencyDetails(latency, subject) {
  const timed = latency.function;
  /** @type {[string, string][]} */
  const figures = [['Median', timed.median], ['p99', timed.p99], ['Max', timed.max]];
  return [
    h('header', {}, h('h2', {}, h('code', {}, frameName(timed))),
      h('p', 'muted', [place(timed), counted(timed.count, 'call')].filter(Boolean).join(' · '))),
    h('dl', 'headline', ...figures.map(([label, ticks]) =>
      h('div', {}, h('dt', {}, label), h('dd', {}, duration(ticks, latency))))),
    histogram(latency),
    h('section', 'slowest', h('h3', {}, 'Slowest calls'),
      ...latency.slowest.map((call) => slowCall(call, latency, subject))),
  ];
}
