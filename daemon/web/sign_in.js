// Asks for a token, and keeps it once the daemon has accepted it.

import { Problem, requestOf, send, urlOf } from './api.js';
import { fill, h } from './dom.js';
import { refresh } from './route.js';
import { signIn, token } from './session.js';
import { emptyState, explain } from './states.js';

const REFUSAL = 'The daemon does not know this token.';

/** @param {HTMLElement} main */
export function showSignIn(main) {
  const secret = h('input', {
    type: 'password', 'aria-label': 'Token', placeholder: 'Token', required: true,
    autocomplete: 'current-password', pattern: String.raw`\s*[!-~]+\s*`,
  });
  const remember = h('input', { type: 'checkbox' });
  const refusal = h('p', { class: 'bad', role: 'alert' },
    token() && 'Your token or link is no longer valid.');

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    try {
      await send(urlOf('status'), requestOf('GET', undefined, secret.value.trim()));
      signIn(secret.value.trim(), remember.checked);
      refresh();
    } catch (error) {
      fill(refusal, error instanceof Problem && error.code === 'unauthorized' ? REFUSAL : explain(error));
      secret.select();
    }
  }

  fill(main, emptyState('key', 'Sign in',
    h('p', {}, 'Enter the token that you have for this service. On your own machine, ',
      h('code', {}, 'tracesymc open'), ' makes a link that needs none.'),
    h('form', { class: 'sign-in', submit }, secret,
      h('label', 'choice', remember, 'Remember it in this browser'),
      h('button', 'primary', 'Sign in'), refusal)));
  secret.focus();
}
