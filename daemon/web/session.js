// The token, which lives as long as the tab unless the user has it remembered, and the session,
// by which the daemon tells this browser's files from those of other anonymous callers.

const KEY = 'tracesym.token';
const SESSION_KEY = 'tracesym.session';

// Read once: a token that another tab remembers later must not change who this one is.
let current = sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
let tenure = new AbortController();

export const token = () => current;

/** Is aborted when the tab becomes another user, so that no work goes on in their name. */
export const whileSameUser = () => tenure.signal;

/** @param {string | null} secret */
function become(secret) {
  if (secret === current) return;
  current = secret;
  tenure.abort();
  tenure = new AbortController();
}

/**
 * @param {string} secret
 * @param {boolean} remember
 */
export function signIn(secret, remember) {
  sessionStorage.removeItem(KEY);
  (remember ? localStorage : sessionStorage).setItem(KEY, secret);
  become(secret);
}

export function signOut() {
  sessionStorage.removeItem(KEY);
  if (localStorage.getItem(KEY) === current) localStorage.removeItem(KEY);
  become(null);
}

/** @param {() => unknown} onSignOut Called when another tab signs out of the token that both use. */
export function followOtherTabs(onSignOut) {
  window.addEventListener('storage', ({ key, oldValue, newValue }) => {
    if (key !== KEY || newValue !== null || oldValue !== current) return;
    signOut();
    onSignOut();
  });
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
