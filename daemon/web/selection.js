// What is selected, as the address has it. A node's id holds in one tree alone, so a link to another
// view or shape also names its function: name=FUNCTION, in=MODULE, and at=ADDRESS of an unknown one.

import { baseName } from './format.js';

/** @typedef {import('./route.js').Changes} Changes */

/** @type {Changes} */
export const NO_SELECTION = Object.fromEntries(
  ['node', 'function', 'name', 'in', 'at', 'line'].map((member) => [member, undefined]));

/**
 * @param {Frame} frame
 * @returns {Changes}
 */
export const functionMembers = ({ function: name, role, module, address }) => role === 'thread' || !name
  ? { name: undefined, in: undefined, at: undefined }
  : { name, in: module && baseName(module), at: address };

/** @param {Frame} frame What a search finds its function by. */
export const searchFor = ({ function: name, module, address }) =>
  address ?? (name === '??' && module ? baseName(module) : name);

/**
 * @param {URLSearchParams} query
 * @returns {Options | undefined} The function that it names, for tree/function.
 */
export const functionIn = (query) => query.has('name') ? {
  function: query.get('name'), function_module: query.get('in') || undefined, address: query.get('at') || undefined,
} : undefined;

/**
 * @param {number} id
 * @param {Summary} summary Of its tree.
 */
export const nodeLink = (id, summary) => id ? `${id}-${summary.tree_id.slice(-8)}` : undefined;

/**
 * @param {string | null} link
 * @param {Summary} summary
 * @returns {number} 0 if it was of another tree.
 */
export function nodeOf(link, summary) {
  const [id, tree] = (link ?? '').split('-');
  return tree && summary.tree_id.endsWith(tree) && /^\d+$/.test(id) && Number(id) <= summary.stacks ? Number(id) : 0;
}

/**
 * The node that the address names, or else the heaviest one of its function, or else 0.
 * @param {import('./subject.js').Subject} subject
 * @param {Summary} summary
 */
export async function selectedNode(subject, summary) {
  const [node, wanted] = [nodeOf(subject.query.get('node'), summary), functionIn(subject.query)];
  if (node || !wanted) return node;
  // Two builds share only their names.
  const place = summary.baseline && wanted.function !== '??' ? { function_module: undefined } : {};
  /** @type {FunctionFigures} */
  const found = await subject.ask('tree/function', { ...wanted, ...place, limit: 0 }, summary.shape);
  return found.function?.node ?? 0;
}
