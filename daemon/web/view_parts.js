// What the views of stacks and timed calls have in common.

import { Problem } from './api.js';
import { checkbox, searchBox, showDialog } from './controls.js';
import { fill, h, onKeys } from './dom.js';
import { icon } from './icons.js';
import { functionName } from './names.js';
import { errorState, isAbort, report, toast } from './states.js';
import { worded } from './wording.js';

/** @typedef {import('./subject.js').Subject} Subject */

/**
 * Shows an error in place of what failed to load, so that nothing older stands for it.
 * @param {HTMLElement} area
 * @param {string} title
 * @returns {(error: unknown) => void}
 */
export const failureIn = (area, title) => (error) => {
  if (isAbort(error) || (error instanceof Problem && ['unauthorized', 'stale'].includes(error.code))) report(error);
  else fill(area, errorState(title, error));
};

/**
 * The search that all views share through the address.
 * @param {Subject} subject
 * @param {string} label
 * @param {HTMLElement} results Where the key ↓ leads.
 * @param {(text: string) => unknown} onSearch
 */
export function findBox(subject, label, results, onSearch) {
  const box = searchBox(label, (text) => {
    subject.note({ find: text || undefined });
    onSearch(text);
  }, subject.signal, subject.find);
  box.addEventListener('keydown', onKeys({ ArrowDown: () => results.focus() }));
  return box;
}

/** @param {string} name */
function showWholeName(name) {
  const text = h('code', { class: 'whole-name', tabindex: 0 }, name);
  const copy = async () => {
    getSelection()?.selectAllChildren(text);
    // Only a page from TLS or loopback has a clipboard.
    const isCopied = await navigator.clipboard?.writeText(name).then(() => true, () => false);
    toast(isCopied ? 'Copied' : 'The name is selected; press Ctrl+C to copy it');
  };
  showDialog('The whole name', text, h('footer', 'row end', h('button', { click: copy }, 'Copy')))
    .classList.add('wide');
}

/**
 * @param {string} name As much of it as fits. A click or the key n shows it all.
 * @param {string} [search] Is marked.
 */
export const nameButton = (name, search) => h('button', {
  class: 'name-button', 'aria-keyshortcuts': 'n', 'aria-haspopup': 'dialog', click: () => showWholeName(name),
}, functionName(name, search));

/** @param {Subject} subject */
export const functionLink = (subject) =>
  subject.link({ 'aria-keyshortcuts': 'f' }, 'function', {}, 'Callers and callees');

/** @param {string[]} texts The daemon's. */
export const warningList = (texts) =>
  h('ul', 'warnings', ...texts.map((text) => h('li', {}, icon('alert'), worded(text))));

/**
 * @param {Subject} subject
 * @param {Summary} summary
 * @param {Options} [more] Of the shape.
 * @returns {Promise<Summary>} That of the tree which the address asks for.
 */
export async function shapedTree(subject, summary, more) {
  const isInverted = subject.query.get('inverted') === 'true';
  if (!isInverted && !more) return summary;
  const shape = { ...isInverted && { inverted: true }, ...more };
  return { ...await subject.ask('tree', { limit: 0 }, shape), shape };
}

/**
 * @param {Summary} shaped
 * @param {Summary} summary The frame of the views shows its warnings.
 */
export const ownWarnings = (shaped, summary) =>
  warningList(shaped.warnings.filter((text) => !summary.warnings.includes(text)));

/**
 * @param {Subject} subject
 * @param {string} label
 * @param {string} member Of the address.
 * @param {boolean} [isOnByDefault]
 */
export const switchFor = (subject, label, member, isOnByDefault = false) =>
  checkbox(label, (subject.query.get(member) === String(!isOnByDefault)) !== isOnByDefault,
    (isOn) => subject.change({ [member]: isOn === isOnByDefault ? undefined : String(isOn) }));

/**
 * @param {Subject} subject
 * @param {Summary} summary
 */
export const inlinesSwitch = (subject, summary) =>
  summary.unit !== 'ticks' && (Boolean(subject.trace.profile) || subject.modules.length > 0) &&
  switchFor(subject, 'Inline frames', 'inlines', true);

/** @param {Subject} subject */
export const linesSwitch = (subject) => subject.trace.profile && switchFor(subject, 'By line', 'lines');

/**
 * @param {Subject} subject
 * @param {Summary} summary
 */
export const shapeSwitches = (subject, summary) => [
  inlinesSwitch(subject, summary),
  !summary.baseline && linesSwitch(subject),
  !summary.baseline && summary.threads > 1 && switchFor(subject, 'By thread', 'per_thread'),
  switchFor(subject, 'Inverted', 'inverted'),
];
