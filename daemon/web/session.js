// The token, which lives as long as the tab unless the user has it remembered, and the session,
// by which the daemon tells this browser's files from those of other anonymous callers.

const KEY = 'tracesym.token';
const SESSION_KEY = 'tracesym.session';

export const token = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

/**
 * @param {string} secret
 * @param {boolean} remember
 */
export function signIn(secret, remember) {
  sessionStorage.removeItem(KEY);
  (remember ? localStorage : sessionStorage).setItem(KEY, secret);
}

export function session() {
  const known = sessionStorage.getItem(SESSION_KEY) ?? localStorage.getItem(SESSION_KEY);
  if (known) return known;
  const secret = crypto.getRandomValues(new Uint32Array(8)).join('-');
  localStorage.setItem(SESSION_KEY, secret);
  return secret;
}

/** @param {string} secret Of a link, for this tab alone. */
export const joinSession = (secret) => sessionStorage.setItem(SESSION_KEY, secret);

export function signOut() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}
