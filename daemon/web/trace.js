// The frame around the views of one trace: its name, its tabs, its modules and its downloads.

import { get, Problem } from './api.js';
import { dropDeadBindings } from './bindings.js';
import { loadCrashLog } from './crash_log.js';
import { cutControls, wholeOf } from './cuts.js';
import { showDifference } from './difference.js';
import { fill, h } from './dom.js';
import { showDownloads } from './downloads.js';
import { showFlameGraph } from './flame_graph.js';
import { bytes, counted, duration, weight } from './format.js';
import { showFunction } from './function_view.js';
import { icon } from './icons.js';
import { showBound } from './intake.js';
import { showLatencies } from './latencies.js';
import { findingsButton, missingModules } from './modules.js';
import { showPageMaps } from './page_maps.js';
import { showSharing } from './sharing.js';
import { emptyState, errorState, isAbort, loadingState } from './states.js';
import { Subject } from './subject.js';
import { loadThreads } from './threads.js';
import { titleOf } from './title.js';
import { showTop } from './top.js';
import { showTree } from './tree_view.js';

/** @typedef {(area: HTMLElement, subject: Subject, summary: Summary) => Promise<void>} View */

/** @typedef {(area: HTMLElement, subject: Subject) => Promise<Findings>} Loader Of a view that needs no tree. */

/** @type {{path: string, label: string, show?: View, load?: Loader}[]} */
const TABS = [
  { path: 'log', label: 'Log', load: loadCrashLog },
  { path: 'threads', label: 'Threads', load: loadThreads },
  { path: 'latencies', label: 'Latencies', show: showLatencies },
  { path: 'tree', label: 'Call tree', show: showTree },
  { path: 'flame', label: 'Flame graph', show: showFlameGraph },
  { path: 'top', label: 'Top', show: showTop },
  { path: 'function', label: 'Function', show: showFunction },
  { path: 'diff', label: 'Difference', show: showDifference },
  { path: 'pages', label: 'Orderfile', show: showPageMaps },
];

/** @type {{id: string, trace: Trace, caller: string} | undefined} Describing a trace reads all of it. */
let described;

/** @param {import('./main.js').Scene} scene */
async function describe({ main, route, status, signal }) {
  const id = route.path[1] ?? '';
  if (described?.id !== id || described.caller !== status.caller || !main.querySelector('.trace')) {
    if (!/^sha256-[0-9a-f]{64}$/.test(id)) throw new Problem({ code: 'not_found', detail: id });
    fill(main, loadingState('Reading the trace'));
    described = { id, trace: await get(`traces/${id}`, signal), caller: status.caller };
  }
  return described.trace;
}

/** @param {Status} status */
const notFound = (status) => emptyState('search', 'You cannot see this trace',
  h('p', {}, 'You are ', h('b', {}, status.caller), '. The trace is private to whoever sent the link, or it is no ' +
    'longer shared, has been deleted, or was not kept.'),
  h('p', {}, 'Ask them to choose Share with colleagues on its page, and to send you that link.'),
  h('a', { class: 'button', href: '#/' }, 'Upload a trace'));

/**
 * @param {Trace} trace
 * @param {Summary} [summary]
 */
function facts(trace, summary) {
  const size = summary?.unit === 'ticks'
    ? [counted(summary.records ?? 0, 'record'),
      duration(String(BigInt(summary.last_ticks ?? 0) - BigInt(summary.first_ticks ?? 0)), summary)]
    : summary && [weight(summary.node.total, summary)];
  const threadCount = summary?.tasks ? new Set(summary.tasks.map(({ tid }) => tid)).size : summary?.threads ?? 0;
  const threads = threadCount > 1 ? [counted(threadCount, 'thread')] : [];
  return [trace.title && trace.name, trace.kind_title, bytes(trace.size), ...size ?? [], ...threads]
    .filter(Boolean).join(' · ');
}

/** @param {Trace} trace Two views need only its tree, so the daemon does not list them. */
function tabsOf({ views }) {
  const derived = views.includes('tree')
    ? ['function', ...['log', 'threads'].includes(views[0]) ? [] : ['diff']] : [];
  return [...views.filter((view) => view !== 'pages'), ...derived, ...views.filter((view) => view === 'pages')]
    .flatMap((view) => TABS.filter(({ path }) => path === view));
}

/** @param {import('./main.js').Scene} scene */
export async function showTrace(scene) {
  const { main, route, status } = scene;
  let trace;
  try {
    trace = await describe(scene);
  } catch (error) {
    if (!(error instanceof Problem) || error.code !== 'not_found') throw error;
    return fill(main, notFound(status));
  }
  const subject = new Subject(trace, scene);
  const tabs = tabsOf(trace);
  const current = tabs.find(({ path }) => path === route.path[2]) ?? tabs[0];
  const subtitle = h('p', 'muted', facts(trace));
  const title = h('div', 'row', ...titleOf(subject));
  const showTitle = () => fill(title, ...titleOf(subject));
  const [findings, missing] = [h('span'), h('div')];
  const cuts = h('div', 'row loose cuts', ...current?.load ? [] : cutControls(subject));
  const area = h('div', 'view', loadingState('Resolving the trace. A binary that is new is indexed first.'));

  document.title = `${subject.name} · tracesym`;
  fill(main, h('div', 'trace',
    h('header', {},
      h('div', 'row spread',
        h('div', 'title', title, subtitle),
        h('div', 'row', findings,
          h('button', { click: () => showSharing(subject, status, showTitle) }, icon('link'), 'Share'),
          h('button', { click: () => showDownloads(subject) }, icon('download'), 'Download'))),
      h('div', 'row spread views',
        h('nav', { class: 'tabs', 'aria-label': 'Views' }, ...tabs.map((tab, number) => subject.link({
          id: `tab-${tab.path}`, 'aria-keyshortcuts': number + 1, 'aria-current': tab === current ? 'page' : undefined,
        }, tab.path, {}, tab.label))), cuts)),
    missing, area));

  /** @param {Findings} found */
  function showFindings(found) {
    subject.modules = found.modules;
    if (dropDeadBindings(subject)) showBound(subject);
    subject.signal.throwIfAborted();
    subject.total = found.node?.total ?? '0';
    fill(findings, findingsButton(subject, found));
    fill(missing, missingModules(subject, found));
  }

  showFindings({ modules: trace.modules, warnings: [], unresolved: 0 });
  try {
    if (!current) {
      return fill(area, emptyState('download', 'These directives have no view',
        h('p', {}, 'Give their binary under Modules, and download the profile for BOLT.')));
    }
    if (current.load) return showFindings(await current.load(area, subject));
    const summary = await subject.ask('tree', { limit: 0 });
    fill(subtitle, facts(trace, summary));
    showFindings(summary);
    if (trace.profile) fill(cuts, ...cutControls(subject, await wholeOf(subject, summary)));
    if (!summary.stacks) {
      return fill(area, emptyState('search', trace.profile ? 'There is no such sample' : 'The trace has no calls'));
    }
    await current.show?.(area, subject, summary);
  } catch (error) {
    if (isAbort(error)) throw error;
    const isMismatch = error instanceof Problem && error.code === 'mismatch';
    const title = isMismatch ? 'A binary is another build; replace it under Modules' : 'This view cannot be shown';
    fill(area, errorState(title, error));
  }
}
