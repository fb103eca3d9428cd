// The dialog with a view's link: who can open it, and for how long.

import { get, keep } from './api.js';
import { showDialog } from './controls.js';
import { fill, h } from './dom.js';
import { report } from './states.js';

/**
 * The paths of the link's files that are only cache.
 * @param {import('./subject.js').Subject} subject
 */
async function cachedFiles({ trace, modules, query, signal }) {
  const paths = trace.keep ? [] : [`traces/${trace.trace_id}`];
  for (const id of new Set([...modules.map(({ digest }) => digest), query.get('target')])) {
    const path = id && `binaries/${encodeURIComponent(id)}`;
    if (path && !(await get(path, signal)).keep) paths.push(path);
  }
  return paths;
}

/**
 * @param {HTMLElement} area
 * @param {import('./subject.js').Subject} subject
 * @param {boolean} publishes Whether keeping a file shows it to every user.
 * @param {boolean} [wasKept] What is cache even then belongs to the shared space.
 */
async function showLifetime(area, subject, publishes, wasKept = false) {
  const paths = await cachedFiles(subject);
  if (!paths.length) {
    return fill(area, h('p', 'muted', `The trace and its binaries are ${publishes ? 'published' : 'kept'}.`));
  }
  if (wasKept) {
    return fill(area, h('p', 'muted', 'Your files are kept. A shared binary is cache, which a publisher can keep.'));
  }
  async function keepAll() {
    for (const path of paths) await keep(path);
    subject.trace.keep = true;
    await showLifetime(area, subject, publishes, true);
  }
  fill(area, h('p', {}, publishes
    ? 'The link works only for you, and until the cache is full, unless you publish its files.'
    : 'The link lasts only until the cache is full, unless you keep its files.'),
  h('button', { click: () => keepAll().catch(report) }, publishes ? 'Publish' : 'Keep'));
}

/**
 * @param {import('./subject.js').Subject} subject
 * @param {Status} status
 */
export function showSharing(subject, status) {
  const link = h('input', { readonly: true, value: location.href, 'aria-label': 'Link' });
  const copy = h('button', {
    class: 'primary', autofocus: true,
    async click() {
      link.select();
      // Plain HTTP has no clipboard.
      const copied = await navigator.clipboard?.writeText(link.value).then(() => true, () => false);
      fill(copy, copied ? 'Copied' : 'Press Ctrl+C');
    },
  }, 'Copy');
  const reach = status.space === 'shared'
    ? 'What you publish, every user of this service can list and read.'
    : 'What you upload is yours alone: others can open it only if a publisher, or they, upload the same files.';
  const lifetime = h('div', { class: 'row spread', role: 'status' });
  showDialog('Share this view', h('div', 'row grows', link, copy),
    h('p', 'muted', status.caller.startsWith('uid:')
      ? 'The link works only on this machine, in a tab that tracesymc open has signed in. ' +
        'To share a trace, open it on a service that the others can reach.'
      : `The link names the trace and its binaries, and holds no secret. ${reach}`),
    lifetime);
  showLifetime(lifetime, subject, status.space === 'shared').catch(report);
}
