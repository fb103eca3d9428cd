// The address, as in #/trace/ID/VIEW?module=NAME=ID. It is all in the fragment, which no server or
// proxy sees, and it holds all that is needed to show the same thing to someone else.

import { joinSession, signIn } from './session.js';

/** @typedef {{path: string[], query: URLSearchParams}} Route */

/**
 * @param {string} url
 * @returns {Route}
 */
function routeOf(url) {
  // A script may append &token= to a link that has no query.
  const [, path, query] = /^#?\/?([^?&]*)[?&]?(.*)$/s.exec(new URL(url).hash) ?? ['', '', ''];
  return { path: path.split('/').filter(Boolean), query: new URLSearchParams(query) };
}

export const currentRoute = () => routeOf(location.href);

/** @param {Route} route */
export const linkTo = ({ path, query }) => `#/${path.join('/')}${String(query) && '?'}${query}`;

/** @param {Route} route Is shown, even if it is the current one. */
export function go(route) {
  history.pushState(null, '', linkTo(route));
  refresh();
}

/** @param {Route} route Is shown in place of the current one, to which Back does not lead. */
export function replace(route) {
  history.replaceState(null, '', linkTo(route));
  refresh();
}

export function refresh() {
  window.dispatchEvent(new Event('hashchange'));
}

/** @typedef {Record<string, string | number | undefined>} Changes undefined removes a member. */

/**
 * @param {Changes} changes
 * @param {'replaceState' | 'pushState'} method
 */
function record(changes, method) {
  const route = currentRoute();
  const before = linkTo(route);
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined) route.query.delete(name);
    else route.query.set(name, String(value));
  }
  if (linkTo(route) !== before) history[method](null, '', linkTo(route));
}

/** @param {Changes} changes Go into the address, which is not shown anew. */
export const note = (changes) => record(changes, 'replaceState');

/** @param {Changes} changes The same, as a step that Back undoes. */
export const step = (changes) => record(changes, 'pushState');

/**
 * Lets a view stay when Back, Forward or a link changes only these members of the query.
 * @param {string[]} names
 * @param {(query: URLSearchParams) => unknown} onChange
 * @param {AbortSignal} signal
 */
export function follow(names, onChange, signal) {
  /** @param {string} url */
  function rest(url) {
    const route = routeOf(url);
    for (const name of names) route.query.delete(name);
    route.query.sort();
    return linkTo(route);
  }
  window.addEventListener('hashchange', (event) => {
    if (!event.oldURL || rest(event.oldURL) !== rest(event.newURL)) return;
    event.stopImmediatePropagation();
    onChange(currentRoute().query);
  }, { capture: true, signal });
}

/** Takes the secret of `tracesymc open` out of the address, so that it is never copied with it. */
export function adoptToken() {
  const { query } = currentRoute();
  const [secret, session] = [query.get('token'), query.get('session')];
  if (secret === null && session === null) return;
  if (secret && /^[!-~]+$/.test(secret)) signIn(secret, false);
  if (session && /^[!-~]{16,}$/.test(session)) joinSession(session);
  note({ token: undefined, session: undefined });
}
