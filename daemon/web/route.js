// The address, as in #/trace/ID/VIEW?module=NAME=ID. It is all in the fragment, which no server or
// proxy sees, and it holds all that is needed to show the same thing to someone else.

import { joinSession, signIn } from './session.js';

/** @typedef {{path: string[], query: URLSearchParams}} Route */

/** @returns {Route} */
export function currentRoute() {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? ['', '', ''];
  return { path: path.split('/').filter(Boolean), query: new URLSearchParams(query) };
}

/** @param {Route} route */
export const linkTo = ({ path, query }) => `#/${path.join('/')}${String(query) && '?'}${query}`;

/** @param {Route} route Is shown, even if it is the current one. */
export function go(route) {
  history.pushState(null, '', linkTo(route));
  refresh();
}

export function refresh() {
  window.dispatchEvent(new Event('hashchange'));
}

/**
 * Changes the address without showing it anew.
 * @param {Record<string, string | number | undefined>} changes undefined removes a member.
 */
export function note(changes) {
  const route = currentRoute();
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined) route.query.delete(name);
    else route.query.set(name, String(value));
  }
  if (linkTo(route) !== location.hash) history.replaceState(null, '', linkTo(route));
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
