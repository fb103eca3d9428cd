// Shows the view that the address names, once the daemon has said who the caller is.

import { get, Problem } from './api.js';
import { showBinaries } from './binaries.js';
import { showBuilds } from './builds.js';
import { showCrashGroups } from './crash_groups.js';
import { byId, fill, h } from './dom.js';
import { showHealth } from './health.js';
import { showHome } from './home.js';
import { keepDaemonAwake } from './keep_awake.js';
import { adoptToken, currentRoute, refresh } from './route.js';
import { followOtherTabs } from './session.js';
import { showSignIn } from './sign_in.js';
import { dismissAlerts, emptyState, errorState, isAbort, loadingState } from './states.js';
import { listenForShortcuts, showTools } from './toolbar.js';
import { showTrace } from './trace.js';

/**
 * What a view is given. Its signal is aborted when it is replaced.
 * @typedef {{main: HTMLElement, route: import('./route.js').Route, status: Status,
 *   signal: AbortSignal}} Scene
 */

/** @type {Map<string, (scene: Scene) => unknown>} */
const VIEWS = new Map([
  ['', showHome], ['trace', showTrace], ['crashes', showCrashGroups], ['builds', showBuilds],
  ['binaries', showBinaries], ['health', showHealth],
]);

/** After this, the view that was left gives way even though the next has not come. */
const PATIENCE_MS = 1000;

let controller = new AbortController();
/** @type {string | undefined} */
let shownPath;

/** @param {Scene} scene */
const showNothing = ({ main }) => fill(main, emptyState('search', 'There is no such page',
  h('a', { class: 'button', href: '#/' }, 'Go to the traces')));

/** @param {string} section */
function markSection(section) {
  for (const link of byId('sections').querySelectorAll('a')) {
    link.ariaCurrent = link.dataset.section === (['', 'crashes'].includes(section) ? 'trace' : section) ? 'page' : null;
  }
}

/**
 * Drawing anew drops the focus, and a link leaves it behind.
 * @param {HTMLElement} main
 * @param {string | undefined} id Of what had the focus.
 * @param {boolean} isElsewhere Whether another view is shown now.
 */
function placeFocus(main, id, isElsewhere) {
  const active = document.activeElement;
  if (active !== main && main.contains(active)) return;
  const same = id && id !== main.id ? document.getElementById(id) : null;
  /** @type {HTMLElement | null} */
  const content = main.querySelector('.view [tabindex="0"]');
  if (isElsewhere) (content ?? same ?? main).focus({ preventScroll: true });
  else if (active === document.body) (same ?? content ?? main).focus({ preventScroll: true });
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
  const isElsewhere = shownPath !== route.path.join('/');
  shownPath = route.path.join('/');
  markSection(section);
  if (isElsewhere) dismissAlerts();
  byId('tooltip').hidden = true;
  document.title = 'tracesym';
  main.ariaBusy = 'true';
  const timer = setTimeout(() => signal.aborted || fill(main, loadingState('Waiting for the daemon')), PATIENCE_MS);
  try {
    const status = await get('status', signal).finally(() => clearTimeout(timer));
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
  placeFocus(main, focused, isElsewhere);
}

// A file that misses every drop target would otherwise replace the page.
for (const type of ['dragover', 'drop']) {
  window.addEventListener(type, (event) => {
    if (/** @type {DragEvent} */ (event).dataTransfer?.types.includes('Files')) event.preventDefault();
  });
}
window.addEventListener('hashchange', show);
followOtherTabs(refresh);
listenForShortcuts();
keepDaemonAwake();
showTools();
show();
