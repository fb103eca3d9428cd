// A node of the call tree in words, for the tree and the flame graphs.

import { h } from './dom.js';
import { count, frameName, hasCalls, percent, place, share, weight } from './format.js';
import { shortName } from './names.js';
import { functionLink, nameButton } from './view_parts.js';

const TOOLTIP_NAME_LENGTH = 400;

/**
 * @param {TreeNode} node
 * @param {Summary} summary
 */
export function figuresOf(node, summary) {
  const total = `${weight(node.total, summary)} (${percent(share(node.total, summary.node.total))})`;
  if (!node.id || node.role === 'thread' || summary.shape?.inverted || summary.first_calls) return total;
  if (summary.unit === 'calls') return `${total} in all · entered ${count(node.calls)}×`;
  return `${total} · self ${weight(node.self, summary)}${hasCalls(summary) ? ` · called ${count(node.calls)}×` : ''}`;
}

/** @param {Frame} frame */
const whereabouts = (frame) => [
  frame.role === 'inlined' && 'inlined', place(frame), frame.module, frame.reason?.replaceAll('_', ' '),
].filter(Boolean).join(' · ');

/**
 * @param {Frame} frame
 * @param {string} figures
 */
export const frameTooltip = (frame, figures) => [
  h('code', 'strong', shortName(frameName(frame), TOOLTIP_NAME_LENGTH)),
  h('span', 'muted', whereabouts(frame)), h('span', {}, figures),
];

/**
 * What the bar below a view says of the selection.
 * @param {import('./subject.js').Subject} subject
 * @param {Frame} frame
 * @param {string} figures
 * @param {HTMLElement} link To the same in another view.
 */
export const frameDetails = (subject, frame, figures, link) => [
  nameButton(frameName(frame)),
  h('span', 'links', frame.function && frame.role !== 'thread' && functionLink(subject), link),
  h('span', { class: 'muted where', title: whereabouts(frame) }, whereabouts(frame)),
  h('span', 'figures', figures),
];
