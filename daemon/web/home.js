// The first view: takes files or a pasted log, and lists the stored traces.

import { get, remove } from './api.js';
import { matchBinaries, queryOf, recall, remember } from './bindings.js';
import { deleteButton, table } from './controls.js';
import { fill, h } from './dom.js';
import { acceptDrops, fileButton } from './drop.js';
import { ago, bytes, shortId } from './format.js';
import { icon } from './icons.js';
import { go, linkTo, refresh } from './route.js';
import { report } from './states.js';
import { uploadFiles } from './uploads.js';

const PAGE_SIZE = '500';

const EXAMPLE = `==4127==ERROR: AddressSanitizer: heap-use-after-free
    #0 0x55d0c8a01139  (/srv/shop+0x1139) (BuildId: fb66…)
    #1 0x55d0c8a011c4  (/srv/shop+0x11c4) (BuildId: fb66…)`;

/** @param {string} id */
const routeOf = (id) => ({ path: ['trace', id], query: recall(id) });

/** @param {ListedTrace} trace */
function traceRow(trace) {
  const name = trace.name || shortId(trace.trace_id);
  return h('tr', {},
    h('td', 'wraps', h('a', { class: 'strong', href: linkTo(routeOf(trace.trace_id)) }, name),
      !trace.keep && h('span', { class: 'chip', title: 'It goes when the cache is full' }, 'cache')),
    h('td', 'muted', trace.kind_title),
    h('td', 'number muted', bytes(trace.size)),
    h('td', 'number muted', ago(trace.stored_at)),
    h('td', 'actions', deleteButton(name, () => remove(`traces/${trace.trace_id}`).then(refresh))));
}

/**
 * @param {HTMLElement} area
 * @param {AbortSignal} signal
 * @param {ListedTrace[]} [known] The pages so far.
 * @param {string} [after]
 */
async function listTraces(area, signal, known = [], after = '') {
  const page = await get('traces', signal, { limit: PAGE_SIZE, after });
  /** @type {ListedTrace[]} */
  const traces = [...known, ...page.traces].sort((a, b) => b.stored_at - a.stored_at);
  fill(area, h('h2', {}, 'Stored traces'),
    traces.length
      ? table(['Name', 'Kind', 'Size#', 'Stored#', ''], h('tbody', {}, ...traces.map(traceRow)))
      : h('p', 'card blank', 'None yet. What you open above is listed here.'),
    page.next && h('button', {
      click: () => listTraces(area, signal, traces, page.next).catch(report),
    }, 'Show more'));
}

/** @param {import('./main.js').Scene} scene */
export async function showHome({ main, signal }) {
  const progress = h('div');
  const list = h('section');
  /** @type {Binary[]} Those of earlier drops still serve a trace that comes later. */
  const binaries = [];

  /** @param {File[]} files */
  async function open(files) {
    const sent = await uploadFiles(files, progress, signal);
    binaries.push(...sent.binaries);
    for (const trace of sent.traces) {
      const bindings = matchBinaries(trace.modules, binaries);
      if (bindings.size) remember(trace.trace_id, bindings);
    }
    if (sent.allStored && sent.traces.length === 1) {
      const [trace] = sent.traces;
      go({ path: ['trace', trace.trace_id], query: queryOf(matchBinaries(trace.modules, binaries)) });
    } else {
      await listTraces(list, signal);
    }
  }

  /** @param {File[]} files */
  const take = (files) => open(files).catch(report);
  const log = h('textarea', {
    'aria-label': 'Crash log', placeholder: EXAMPLE, spellcheck: 'false', wrap: 'off', required: true,
    /** @param {KeyboardEvent} event */
    keydown: (event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && form.requestSubmit(),
  });
  /** @type {HTMLFormElement} */
  const form = h('form', {
    class: 'card paste',
    /** @param {Event} event */
    submit(event) {
      event.preventDefault();
      take([new File([log.value], 'pasted.log')]);
    },
  }, h('h2', {}, 'Paste a crash log'), log,
  h('div', 'row spread', h('span', 'muted', 'Sanitizers, glibc, Android and symbolizer markup'),
    h('button', {}, 'Symbolize')));

  await listTraces(list, signal);
  fill(main, acceptDrops(h('div', 'page home',
    h('header', {}, h('h1', {}, 'Look at a trace'),
      h('p', 'lead', 'Addresses become names, call trees, flame graphs and latencies.')),
    h('div', 'intake',
      h('div', 'drop-zone', h('div', 'badge', icon('upload')),
        h('h2', {}, 'Drop a trace and its binaries'),
        h('p', 'muted', 'A profile such as perf.data, a call tree, an XRay log or a function log, ' +
          'with programs, libraries and debug files'),
        fileButton('Choose files', take, 'primary')),
      form),
    progress, list), take));
}
