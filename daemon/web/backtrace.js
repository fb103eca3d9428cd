// One stack as rows of frames, the innermost first.

import { h } from './dom.js';
import { baseName, place } from './format.js';
import { nameButton } from './view_parts.js';
import { wordedReason } from './wording.js';

/**
 * @param {string} label Before it, such as its number.
 * @param {Frame} frame Without a function, it has an address and the reason.
 * @param {object} how
 * @param {string} [how.search] Is marked.
 * @param {string} [how.style]
 * @param {(string | false | undefined)[]} [how.notes]
 */
export function frameRow(label, frame, { search = '', style = '', notes = [] } = {}) {
  const isNamed = frame.function && frame.function !== '??';
  return h('li', style, h('span', 'number muted', label),
    h('span', 'called', nameButton(isNamed ? frame.function ?? '' : `?? ${frame.address ?? ''}`, search),
      ...notes.map((note) => note && h('span', 'chip', note)),
      frame.reason && h('span', 'chip warn', wordedReason(frame.reason))),
    h('code', { class: 'source', title: place(frame) }, baseName(place(frame))),
    h('span', { class: 'muted module-name', title: frame.module }, baseName(frame.module ?? '')));
}

/** @param {HTMLElement[]} rows */
export function backtrace(rows) {
  const list = h('ol', 'backtrace');
  for (const row of rows) list.append(row);
  return list;
}

/**
 * A card that makes its content when it is first opened.
 * @param {import('./dom.js').Child[]} summary
 * @param {() => import('./dom.js').Child[]} content
 * @param {boolean} isOpen
 */
export function foldingCard(summary, content, isOpen) {
  /** @type {HTMLDetailsElement} */
  const card = h('details', { class: 'card folding', open: isOpen, toggle: unfold }, h('summary', {}, ...summary));
  function unfold() {
    if (card.open && card.childElementCount === 1) card.append(h('div', {}, ...content()));
  }
  unfold();
  return card;
}
