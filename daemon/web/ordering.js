// Which module and which build an orderfile is for. Unless the address names the module, the daemon
// chooses it, as it does for the commands.

import { Problem } from './api.js';
import { h } from './dom.js';
import { baseName } from './format.js';

/** @typedef {import('./subject.js').Subject} Subject */

/** @param {Subject} subject The options of the jobs on orderfiles. */
export const ordering = ({ query }) => ({
  order_module: query.get('order_module') ?? undefined,
  target: query.get('target') ?? undefined,
  page_size: query.get('page_size') ?? '4K',
});

/** @param {Subject} subject The names of those that have a binary and ran, the hottest first. */
export const orderableModules = ({ modules }) => modules
  .filter(({ name, status, total }) => status === 'ok' && total !== '0' && !/^\[|\.map$/.test(name))
  .sort((a, b) => Number(b.self ?? 0) - Number(a.self ?? 0)).map(({ name }) => name);

/** @param {unknown} error Whether the daemon asks to be told the module. */
export const isAmbiguous = (error) =>
  error instanceof Problem && error.code === 'unbound_module' && error.message.includes('order_module');

/**
 * @param {string[]} modules
 * @param {(name: string) => unknown} onChoice
 */
export const moduleButtons = (modules, onChoice) => h('div', 'options', ...modules.map((name) =>
  h('button', { click: () => onChoice(name) }, h('span', 'strong', baseName(name)), h('span', 'muted', name))));
