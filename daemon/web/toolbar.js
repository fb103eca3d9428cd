// The right end of the top bar: who is signed in, the keys, and the theme.

import { iconButton, showDialog } from './controls.js';
import { byId, fill, h } from './dom.js';
import { refresh } from './route.js';
import { signOut, token } from './session.js';
import { showSignIn } from './sign_in.js';

const THEME_KEY = 'tracesym.theme';
const prefersDark = matchMedia('(prefers-color-scheme: dark)');

const SHORTCUTS = [
  ['/', 'Search'],
  ['Enter', 'In a search: the next match, or with Shift the one before'],
  ['1 2 3 …', 'The views of a trace'],
  ['↑ ↓ PgUp PgDn Home End', 'Move in a tree or a table'],
  ['← →', 'Close and open a call'],
  ['*', 'Open the heaviest calls below'],
  ['Enter Esc', 'Zoom into a frame of the flame graph, and out'],
  ['f', 'The callers and callees of the selected function'],
  ['n', 'Its whole name'],
  ['?', 'This list'],
];

const showShortcuts = () => showDialog('Keyboard', h('dl', 'pairs keys',
  ...SHORTCUTS.flatMap(([keys, text]) => [
    h('dt', {}, ...keys.split(' ').map((key) => h('kbd', {}, key))), h('dd', {}, text)])));

export function listenForShortcuts() {
  document.addEventListener('keydown', (event) => {
    const target = /** @type {HTMLElement} */ (event.target);
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog') ||
        target.matches('input:not([type=checkbox]), textarea, select')) return;
    /** @type {HTMLElement | null} */
    const owner = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
    if (!owner) return;
    event.preventDefault();
    owner.focus();
    owner.click();
  });
}

function themeButton() {
  const system = prefersDark.matches ? 'dark' : 'light';
  const theme = localStorage.getItem(THEME_KEY) ?? system;
  const other = theme === 'dark' ? 'light' : 'dark';
  document.documentElement.dataset.theme = theme;
  const button = iconButton(theme === 'dark' ? 'sun' : 'moon', `Use the ${other} theme`, () => {
    if (other === system) localStorage.removeItem(THEME_KEY);
    else localStorage.setItem(THEME_KEY, other);
    applyTheme().focus();
  });
  button.id = 'theme';
  return button;
}

function applyTheme() {
  const button = themeButton();
  byId('theme').replaceWith(button);
  return button;
}

prefersDark.addEventListener('change', applyTheme);

/** @param {Status} [status] Absent until the daemon knows the caller. */
export function showTools(status) {
  const leave = () => { signOut(); refresh(); };
  fill(byId('tools'),
    status && h('span', { class: 'caller', title: 'Who the daemon takes you for' }, status.caller),
    status && (token()
      ? h('button', { class: 'quiet', click: leave }, 'Sign out')
      : h('button', { class: 'quiet', click: () => showSignIn(byId('main')) }, 'Sign in')),
    h('button', {
      class: 'quiet square', 'aria-label': 'Keyboard shortcuts', title: 'Keyboard shortcuts',
      'aria-keyshortcuts': '?', click: showShortcuts,
    }, '?'),
    themeButton());
}
