// Small controls that several views share.

import { byId, fill, h } from './dom.js';
import { icon } from './icons.js';
import { toast } from './states.js';

const TYPING_MS = 150;

/**
 * @param {import('./icons.js').IconName} name
 * @param {string} label
 * @param {() => unknown} click
 */
export const iconButton = (name, label, click) =>
  h('button', { class: 'quiet square', 'aria-label': label, title: label, click }, icon(name));

/**
 * Plain HTTP has no clipboard, and so no button.
 * @param {string} label
 * @param {() => string} textOf
 */
export const copyButton = (label, textOf) => navigator.clipboard && h('button', {
  click: () => navigator.clipboard.writeText(textOf())
    .then(() => toast('Copied'), () => toast('The browser does not let the page copy.', 'alert')),
}, label);

/**
 * The key / leads to it from anywhere.
 * @param {string} label
 * @param {(text: string) => unknown} onSearch Called when the typing pauses.
 * @param {AbortSignal} signal
 * @param {string} [value]
 */
export function searchBox(label, onSearch, signal, value) {
  let timer = 0;
  const input = h('input', {
    type: 'search', placeholder: label, 'aria-label': label, spellcheck: 'false',
    'aria-keyshortcuts': '/', value,
    input() {
      clearTimeout(timer);
      timer = setTimeout(() => signal.aborted || onSearch(input.value), TYPING_MS);
    },
  });
  return h('label', 'search', icon('search'), input, h('kbd', { 'aria-hidden': true }, '/'));
}

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} onChange
 */
export function checkbox(label, checked, onChange) {
  /** @type {HTMLInputElement} */
  const input = h('input', {
    type: 'checkbox', id: label.replaceAll(' ', '-'), checked, change: () => onChange(input.checked),
  });
  return h('label', 'choice', input, label);
}

/**
 * @param {string} label
 * @param {[string, string][]} options Values and their labels.
 * @param {string} current
 * @param {(value: string) => unknown} onChange
 */
export function choice(label, options, current, onChange) {
  /** @type {HTMLSelectElement} */
  const select = h('select', { id: label.replaceAll(' ', '-'), change: () => onChange(select.value) },
    ...options.map(([value, text]) => h('option', { value, selected: value === current }, text)));
  return h('label', 'choice', label, select);
}

/**
 * @param {string} title
 * @param {...import('./dom.js').Child} content
 */
export function showDialog(title, ...content) {
  /** @type {HTMLDialogElement} */
  const dialog = h('dialog', { 'aria-label': title, close: () => dialog.remove() },
    h('header', 'row spread', h('h2', {}, title), iconButton('cross', 'Close', () => dialog.close())),
    ...content);
  byId('main').appendChild(dialog).showModal();
  return dialog;
}

/**
 * A figure with its label above it and a remark below.
 * @param {string} label
 * @param {string} value
 * @param {...import('./dom.js').Child} remarks
 */
export const tile = (label, value, ...remarks) =>
  h('div', 'tile', h('div', 'label', label), h('div', 'value', value), ...remarks);

/**
 * @param {(string | HTMLElement)[]} headings One that ends with # is over numbers.
 * @param {HTMLElement} body
 */
export const table = (headings, body) => h('div', 'card scrolls', h('table', {},
  h('thead', {}, h('tr', {}, ...headings.map((heading) => typeof heading === 'string'
    ? h('th', { scope: 'col', class: heading.endsWith('#') && 'number' }, heading.replace('#', ''))
    : h('th', 'pick', heading)))),
  body));

/**
 * Shows a tip beside the pointer, while that is over a descendant that has one.
 * @param {HTMLElement} area
 * @param {(target: HTMLElement) => import('./dom.js').Child[] | undefined} tipOf
 */
export function withTooltips(area, tipOf) {
  const tip = byId('tooltip');
  const gap = 14;
  area.addEventListener('pointermove', ({ target, clientX: x, clientY: y }) => {
    const content = tipOf(/** @type {HTMLElement} */ (target));
    tip.hidden = !content;
    if (!content) return;
    fill(tip, ...content);
    const left = Math.max(0, Math.min(x + gap, innerWidth - tip.offsetWidth - gap));
    const top = y + 2 * gap + tip.offsetHeight > innerHeight ? y - gap - tip.offsetHeight : y + gap;
    tip.style.translate = `${left}px ${top}px`;
  });
  area.addEventListener('pointerleave', () => { tip.hidden = true; });
}
