// Shows the view that the address names, once the daemon has said who the caller is.

import { get, Problem } from './api.js';
import { showBinaries } from './binaries.js';
import { byId, fill, h } from './dom.js';
import { showHealth } from './health.js';
import { showHome } from './home.js';
import { keepDaemonAwake } from './keep_awake.js';
import { adoptToken, currentRoute } from './route.js';
import { showSignIn } from './sign_in.js';
import { emptyState, errorState, isAbort } from './states.js';
import { listenForShortcuts, showTools } from './toolbar.js';
import { showTrace } from './trace.js';

/**
 * What a view is given. Its signal is aborted when it is replaced.
 * @typedef {{main: HTMLElement, route: import('./route.js').Route, status: Status,
 *   signal: AbortSignal}} Scene
 */

/** @type {Map<string, (scene: Scene) => unknown>} */
const VIEWS = new Map([
  ['', showHome], ['trace', showTrace], ['binaries', showBinaries], ['health', showHealth],
]);

let controller = new AbortController();

/** @param {Scene} scene */
const showNothing = ({ main }) => fill(main, emptyState('search', 'There is no such page',
  h('a', { class: 'button', href: '#/' }, 'Go to the traces')));

/** @param {string} section */
function markSection(section) {
  for (const link of byId('sections').querySelectorAll('a')) {
    link.ariaCurrent = link.dataset.section === (section || 'trace') ? 'page' : null;
  }
}

async function show() {
  controller.abort();
  controller = new AbortController();
  const { signal } = controller;
  adoptToken();
  const main = byId('main');
  const route = currentRoute();
  const section = route.path[0] ?? '';
  const focused = document.activeElement?.id;
  markSection(section);
  byId('tooltip').hidden = true;
  document.title = 'tracesym';
  main.ariaBusy = 'true';
  try {
    const status = await get('status', signal);
    showTools(status);
    await (VIEWS.get(section) ?? showNothing)({ main, route, status, signal });
  } catch (error) {
    if (signal.aborted || isAbort(error)) return;
    showTools();
    if (error instanceof Problem && error.code === 'unauthorized') showSignIn(main);
    else fill(main, errorState('The page cannot be shown', error));
  }
  if (signal.aborted) return;
  main.ariaBusy = 'false';
  if (document.activeElement === document.body && focused) document.getElementById(focused)?.focus();
}

// A file that misses every drop target would otherwise replace the page.
for (const type of ['dragover', 'drop']) {
  window.addEventListener(type, (event) => {
    if (/** @type {DragEvent} */ (event).dataTransfer?.types.includes('Files')) event.preventDefault();
  });
}
window.addEventListener('hashchange', show);
listenForShortcuts();
keepDaemonAwake();
showTools();
show();
