// The dialog with a view's link: who can open it, with which names, and for how long.

import { get, keep, post, remove } from './api.js';
import { bindingsIn, queryOf } from './bindings.js';
import { showDialog } from './controls.js';
import { fill, h } from './dom.js';
import { baseName, listed, traceName } from './format.js';
import { currentRoute, linkTo } from './route.js';
import { explain, isAbort, report } from './states.js';

/** @typedef {import('./subject.js').Subject} Subject */

/**
 * What the daemon has now of the binaries on show, which may have gone since.
 * @param {Subject} subject
 */
async function survey({ trace, modules, query, signal }) {
  const cached = trace.keep ? [] : [`traces/${trace.trace_id}`];
  const lacking = modules.filter(({ status, total }) => status && status !== 'ok' && total !== '0')
    .map(({ name }) => baseName(name));
  const used = new Map(modules.map(({ digest, name }) => [digest, baseName(name)]));
  await Promise.all([...used.set(query.get('target'), 'the target')].map(async ([id, name]) => {
    const path = id && `binaries/${encodeURIComponent(id)}`;
    try {
      if (path && !(await get(path, signal)).keep) cached.push(path);
    } catch (error) {
      if (/** @type {{code?: string}} */ (error).code !== 'missing') throw error;
      lacking.push(name);
    }
  }));
  return { cached, lacking };
}

/**
 * @param {Subject} subject
 * @param {Status} status
 * @returns {string} Who can open the link.
 */
function reachOf({ trace }, { caller }) {
  if (trace.shared_by) return `${trace.shared_by} has shared this trace. Every signed-in user with the link sees it.`;
  if (caller.startsWith('uid:')) {
    return 'The link works only on this machine, in a tab that tracesymc open has signed in. ' +
      'To share a trace, open it on a service that the others can reach.';
  }
  if (trace.shared) return 'It is shared: every signed-in user who has the link sees this trace and its names.';
  return trace.space === 'shared' ? 'Every user of this service can list and open it.' : 'Only you can open the link.';
}

/**
 * @param {Subject} subject Of the view on show. A shared trace has its binaries with it.
 * @param {Trace} [baseline]
 */
function linkOf({ id, trace, bindings }, baseline) {
  const { path, query } = currentRoute();
  if (baseline?.shared && baseline.link_id) {
    query.set('baseline', baseline.link_id);
    query.delete('baseline_module');
  }
  const route = trace.shared
    ? { path: ['trace', trace.link_id ?? id, ...path.slice(2)], query: queryOf(new Map(), query) }
    : { path, query: queryOf(bindings, query) };
  return new URL(linkTo(route), location.href).href;
}

/** @param {Trace} trace */
const isOpenToOthers = ({ shared, space }) => shared || space === 'shared';

/** @param {HTMLInputElement} link */
function copier(link) {
  const button = h('button', {
    autofocus: true,
    async click() {
      link.select();
      // Plain HTTP has no clipboard.
      const copied = await navigator.clipboard?.writeText(link.value).then(() => true, () => false);
      fill(button, copied ? 'Copied' : 'Press Ctrl+C');
    },
  }, 'Copy');
  return button;
}

/**
 * @param {Subject} subject
 * @param {Status} status
 * @param {() => void} onChange Called when the trace has changed.
 */
export function showSharing(subject, status, onChange) {
  const { trace, signal } = subject;
  let path = `traces/${subject.id}`;
  const publishes = status.can.includes('publish');
  const link = h('input', { readonly: true, 'aria-label': 'Link' });
  const linkRow = h('div', 'row grows', link);
  const reach = h('div', { class: 'row spread', role: 'status' });
  const lifetime = h('div', { class: 'row spread', role: 'status' });
  const comparison = h('div', { class: 'row spread', role: 'status', hidden: true });

  /**
   * @param {string} label
   * @param {() => Promise<unknown>} act
   * @param {string} [style]
   */
  function action(label, act, style) {
    const button = h('button', {
      class: style,
      async click() {
        button.disabled = true;
        try {
          await act();
          Object.assign(trace, await get(path, signal));
          onChange();
          show().focus();
        } catch (error) {
          button.disabled = false;
          report(error);
        }
      },
    }, label);
    return button;
  }

  async function showLifetime() {
    const { cached, lacking } = await survey(subject);
    const kept = trace.space === 'shared' ? 'published' : 'kept';
    const verb = publishes ? 'Publish' : 'Keep';
    const state = !cached.length ? `The trace${lacking.length ? ' is' : ' and its binaries are'} ${kept}.`
      : `The link lasts only until the cache is full, unless you ${verb.toLowerCase()} its files.`;
    async function keepAll() {
      for (const file of cached) await keep(file);
    }
    fill(lifetime, h('p', 'muted', state,
      lacking.length > 0 && h('span', 'warn', ` No binary is stored for ${listed(lacking)}, so names are missing.`)),
    cached.length > 0 && !trace.shared && action(verb, keepAll));
  }

  /** A difference needs two traces, and sharing one does not share the other. */
  async function showBaseline() {
    const id = currentRoute().path[2] === 'diff' && subject.query.get('baseline');
    if (!id || !isOpenToOthers(trace)) return;
    const baselinePath = `traces/${encodeURIComponent(id)}`;
    /** @type {Trace} */
    const baseline = await get(baselinePath, signal);
    link.value = linkOf(subject, baseline);
    if (isOpenToOthers(baseline)) return;
    const modules = Object.fromEntries(bindingsIn(subject.query, 'baseline_module'));
    fill(comparison, h('p', 'warn', `The baseline, ${traceName(baseline)}, is private, so others see no difference.`),
      baseline.can.includes('share') && action('Share it too', () => post(`${baselinePath}/share`, { modules })));
    comparison.hidden = false;
  }

  async function share() {
    const reply = await post(`${path}/share`, { modules: Object.fromEntries(subject.bindings) });
    path = `traces/${reply.link_id}`;
  }

  function show() {
    const copy = copier(link);
    // A published trace gains only the binaries of the address by it.
    const canShare = trace.can.includes('share') && !trace.shared && !status.caller.startsWith('uid:') &&
      (trace.space !== 'shared' || subject.bindings.size > 0);
    link.value = linkOf(subject);
    fill(linkRow, link, copy);
    fill(reach, h('p', {}, reachOf(subject, status)),
      canShare && action('Share with colleagues', share, 'primary'),
      trace.shared && trace.can.includes('revoke') && action('Stop sharing', () => remove(`${path}/share`)));
    fill(lifetime);
    comparison.hidden = true;
    showBaseline().catch(report);
    if (!trace.shared_by) {
      showLifetime().catch((error) => isAbort(error) || fill(lifetime, h('p', 'bad', explain(error))));
    }
    return copy;
  }

  show();
  showDialog('Share this view', linkRow, reach, comparison, lifetime);
}
