// A node of the call tree in words, for the tree and the flame graph.

import { h } from './dom.js';
import { count, frameName, hasCalls, percent, place, share, weight } from './format.js';

/**
 * @param {TreeNode} node
 * @param {Summary} summary
 */
export function figuresOf(node, summary) {
  const total = `${weight(node.total, summary)} (${percent(share(node.total, summary.node.total))})`;
  if (!node.id || node.role === 'thread') return total;
  if (summary.unit === 'calls') return `${total} in all · entered ${count(node.calls)}×`;
  return `${total} · self ${weight(node.self, summary)}${hasCalls(summary) ? ` · called ${count(node.calls)}×` : ''}`;
}

/**
 * @param {TreeNode} node
 * @param {Summary} summary
 */
export const nodeDetails = (node, summary) => [
  h('code', 'strong', frameName(node)),
  h('span', 'muted', [
    node.role === 'inlined' && 'inlined', place(node), node.module, node.reason?.replaceAll('_', ' '),
  ].filter(Boolean).join(' · ')),
  h('span', 'figures', figuresOf(node, summary)),
];
