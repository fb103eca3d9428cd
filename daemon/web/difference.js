// The flame graph of a trace, coloured by how each stack changed since a baseline.

import { chooseBaseline } from './baselines.js';
import { fill, h, styled } from './dom.js';
import { showGraph } from './flame_graph.js';
import { baseName, counted, percent, share, weight } from './format.js';
import { icon } from './icons.js';
import { latencyChanges } from './latency_changes.js';
import { go, linkTo } from './route.js';
import { NO_SELECTION } from './selection.js';
import { emptyState, loadingState } from './states.js';
import { failureIn, shapedTree, switchFor, warningList } from './view_parts.js';

/** How many standard deviations of a count of samples may be chance, as in the format compare. */
const NOISE_DEVIATIONS = 3;
/** A stack that has grown by this factor, or shrunk by it, has the full colour. */
const FULL_FACTOR = 3;
const MAX_LISTED = 3;

/** @typedef {import('./subject.js').Subject} Subject */

/** Sets the two weights of a node side by side, in the unit of the current trace. */
class Comparison {
  /**
   * @param {Summary} summary
   * @param {Baseline} baseline
   * @param {boolean} wantsShares The baseline is scaled to the weight of the trace.
   */
  constructor(summary, baseline, wantsShares) {
    this.summary = summary;
    this.baseline = baseline;
    this.hasShares = wantsShares || !baseline.scale;
    this.scale = this.hasShares ? share(summary.node.total, summary.node.baseline_total ?? 0) : baseline.scale ?? 1;
  }

  /** @param {TreeNode} node */
  changeOf(node) {
    const [before, after] = [Number(node.baseline_total) * this.scale, Number(node.total)];
    const variance = before * this.baseline.sample_weight * this.scale + after * (this.summary.sample_weight ?? 0);
    // Scaling rounds.
    const isSame = Math.abs(after - before) <= after * 1e-9;
    return { before, after, isSame, isNoise: Math.abs(after - before) <= NOISE_DEVIATIONS * Math.sqrt(variance) };
  }

  /** @param {TreeNode} node */
  figures(node) {
    const { before, after, isSame, isNoise } = this.changeOf(node);
    /** @param {number} value */
    const amount = (value) => this.hasShares
      ? percent(share(value, this.summary.node.total)) : weight(String(Math.round(value)), this.summary);
    if (isSame) return `${amount(after)} in both`;
    const change = before ? `${after > before ? '+' : '−'}${percent(Math.abs(after - before) / before)}` : 'new';
    return `${amount(before)} → ${amount(after)} (${change}${isNoise ? ', within the noise' : ''})`;
  }

  /** @param {TreeNode} node */
  paint(node) {
    const { before, after, isSame, isNoise } = this.changeOf(node);
    if (isSame || isNoise) return { style: 'same', properties: { strength: 0 } };
    const strength = Math.min(1, Math.abs(Math.log(after / before)) / Math.log(FULL_FACTOR));
    return { style: after > before ? 'grew' : 'shrank', properties: { strength } };
  }
}

/** @param {string} style */
const swatch = (style) => styled(h('i', style), { strength: 0.8 });

/**
 * Shows the baseline against the trace. A stack that has gone has no width here, and is new there.
 * @param {Subject} subject
 * @param {string} baseline
 */
function swap(subject, baseline) {
  const { path, query } = subject.leaveFor('diff', { baseline: subject.id, zoom: undefined, node: undefined });
  const [own, others] = [query.getAll('module'), query.getAll('baseline_module')];
  for (const name of ['module', 'baseline_module', 'target', 'order_module']) query.delete(name);
  for (const pair of others) query.append('module', pair);
  for (const pair of own) query.append('baseline_module', pair);
  go({ path: [path[0], baseline, 'diff'], query });
}

/**
 * Code that has names on one side alone matches nothing, which would pass for a change.
 * @param {Baseline} baseline
 * @param {Summary} summary
 */
const lackingIn = (baseline, summary) => baseline.modules.filter(({ name, status, total }) =>
  status !== 'ok' && total !== '0' && !summary.modules.some((own) => own.name === name && own.status !== 'ok'));

/**
 * @param {Subject} subject
 * @param {string} id Of the baseline.
 * @param {TraceModule[]} lacking
 */
function offerBinaries(subject, id, lacking) {
  // A binary cannot be the one that a build-id asks for, or it would have been found.
  const lent = subject.modules.filter(({ name, digest }) =>
    digest && lacking.some((module) => module.name === name && !module.build_id));
  function lend() {
    const route = subject.leaveFor('diff');
    for (const { name, digest } of lent) route.query.append('baseline_module', `${name}=${digest}`);
    go(route);
  }
  const names = lacking.slice(0, MAX_LISTED).map(({ name }) => baseName(name)).join(', ');
  return h('ul', 'warnings', h('li', {}, icon('alert'), h('span', {},
    `The baseline has no names for ${names}${lacking.length > MAX_LISTED ? ' and others' : ''}, so those look new. `,
    h('a', { href: linkTo({ path: ['trace', id], query: new URLSearchParams() }) }, 'Give it its binaries'),
    lent.length > 0 && h('button', { click: lend }, 'It is the same build'))));
}

/**
 * @param {Baseline} baseline
 * @param {Summary} summary
 */
function warningsOf(baseline, summary) {
  const warnings = baseline.warnings.filter((text) => !summary.warnings.includes(text));
  const list = warningList(warnings);
  return warnings.length > 0 &&
    h('details', 'remarks', h('summary', 'muted', `The baseline has ${counted(warnings.length, 'warning')}`), list);
}

/**
 * @param {HTMLElement} area
 * @param {HTMLElement} about The line above it.
 * @param {Subject} subject
 * @param {Summary} plain
 * @param {string} id
 */
async function compare(area, about, subject, plain, id) {
  const summary = await shapedTree(subject, plain,
    { baseline: id, baseline_module: subject.query.getAll('baseline_module'), per_thread: false, lines: false });
  const baseline = /** @type {Baseline} */ (summary.baseline);
  if (summary.node.baseline_total === '0') return fill(area, emptyState('search', 'The baseline has no such sample'));
  const comparison = new Comparison(summary, baseline, subject.query.get('shares') === 'true');
  fill(about, 'Against ', h('b', {}, baseline.name || 'an unnamed trace'), comparison.hasShares
    ? !baseline.scale && `: shares of its ${baseline.value} and of this one's ${summary.value}`
    : `: ${comparison.figures(summary.node)}`);
  const graph = h('div', 'view');
  const lacking = lackingIn(baseline, plain);
  const hasLatencies = plain.unit === 'ticks' && Boolean(baseline.scale) && !lacking.length;
  fill(area, lacking.length ? offerBinaries(subject, id, lacking) : warningsOf(baseline, plain),
    h('div', 'split', graph, hasLatencies && latencyChanges(subject, id, summary)));
  await showGraph(graph, subject, summary, plain, comparison, [
    h('span', 'row legend muted small', swatch('grew'), 'More', swatch('shrank'), 'Less', swatch('same'),
      summary.sample_weight ? 'Within the noise' : 'The same'),
    Boolean(baseline.scale) && switchFor(subject, 'Shares', 'shares'),
  ]);
}

/** @type {import('./trace.js').View} */
export async function showDifference(area, subject, summary) {
  const id = subject.query.get('baseline');
  if (!id) return chooseBaseline(area, subject);
  const [about, body] = [h('p', 'muted'), h('div', 'view', loadingState('Comparing the traces'))];
  const forget = { ...NO_SELECTION, baseline: undefined, baseline_module: undefined, zoom: undefined };
  fill(area,
    h('div', 'toolbar spread against', about, h('div', 'row',
      h('button', { id: 'swap', title: 'Stacks that have gone show as new', click: () => swap(subject, id) }, 'Swap'),
      h('button', { click: () => subject.change(forget) }, 'Another baseline'))),
    body);
  await compare(body, about, subject, summary, id).catch(failureIn(body, 'The traces cannot be compared'));
}
