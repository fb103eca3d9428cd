// The token, which lives as long as the tab unless the user has it remembered.

const KEY = 'tracesym.token';

export const token = () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);

/**
 * @param {string} secret
 * @param {boolean} remember
 */
export function signIn(secret, remember) {
  sessionStorage.removeItem(KEY);
  (remember ? localStorage : sessionStorage).setItem(KEY, secret);
}

export function signOut() {
  sessionStorage.removeItem(KEY);
  localStorage.removeItem(KEY);
}
