// What stands in for a view that is loading, empty or broken, and notices in passing.

import { Problem } from './api.js';
import { byId, h } from './dom.js';
import { icon } from './icons.js';
import { refresh } from './route.js';
import { worded } from './wording.js';

const TOAST_MS = 8000;

const toasts = byId('toasts');
// A dialog that closes must not take its notice along.
document.addEventListener('close', () => document.body.append(toasts), true);

/**
 * @param {import('./icons.js').IconName} name
 * @param {string} title
 * @param {...import('./dom.js').Child} rest
 */
export const emptyState = (name, title, ...rest) =>
  h('div', 'state', h('div', 'badge', icon(name)), h('h2', {}, title), ...rest);

/** @param {string} text */
export const loadingState = (text) =>
  h('div', { class: 'state loading', role: 'status' }, h('div', 'spinner'), h('p', {}, text));

/** @param {unknown} error */
export const isAbort = (error) => error instanceof DOMException && error.name === 'AbortError';

/** @param {unknown} error Anything but a Problem is a fault of the page, and is logged. */
export function explain(error) {
  if (error instanceof Problem) return worded(error.message);
  console.error(error);
  return String(error);
}

/**
 * @param {string} title
 * @param {unknown} error
 */
export function errorState(title, error) {
  const state = emptyState('alert', title, h('p', {}, explain(error)),
    h('button', { click: refresh }, 'Try again'));
  state.setAttribute('role', 'alert');
  return state;
}

/**
 * @param {string} text
 * @param {'check' | 'alert'} [kind] An alert stays until it is dismissed, or the view changes.
 */
export function toast(text, kind = 'check') {
  /** @type {HTMLElement} */
  const notice = h('div', `toast ${kind}`, icon(kind), h('span', {}, text), kind === 'alert' &&
    h('button', { class: 'quiet square', 'aria-label': 'Dismiss', click: () => notice.remove() }, icon('cross')));
  // A modal dialog hides all else, from screen readers too.
  ([...document.querySelectorAll('dialog[open]')].pop() ?? document.body).append(toasts);
  toasts.replaceChildren(notice);
  if (kind === 'check') setTimeout(() => notice.remove(), TOAST_MS);
}

export const dismissAlerts = () => toasts.querySelector('.alert')?.remove();

/** @param {unknown} error Of an action that leaves the view as it is. */
export function report(error) {
  if (isAbort(error)) return;
  if (error instanceof Problem && ['unauthorized', 'stale'].includes(error.code)) refresh();
  else toast(explain(error), 'alert');
}
