// Which binary serves which module of a trace. They stand in the address as module=NAME=ID.

import { baseName } from './format.js';
import { standsAlone } from './uploads.js';

const KEY = 'tracesym.bindings';
const MAX_REMEMBERED = 200;

/** @typedef {Map<string, string>} Bindings From a module's name to an id. */

/**
 * @param {URLSearchParams} query
 * @returns {Bindings}
 */
export const bindingsIn = (query) => new Map(query.getAll('module')
  .filter((pair) => pair.includes('='))
  .map((pair) => [pair.slice(0, pair.lastIndexOf('=')), pair.slice(pair.lastIndexOf('=') + 1)]));

/**
 * @param {Bindings} bindings
 * @param {URLSearchParams} [others] The rest of the query.
 */
export function queryOf(bindings, others) {
  const query = new URLSearchParams(others);
  query.delete('module');
  for (const [name, id] of bindings) query.append('module', `${name}=${id}`);
  return query;
}

/**
 * The only one of the binaries, where a program goes before its debug file.
 * @param {Binary[]} binaries
 */
export function soleOf(binaries) {
  const programs = binaries.filter(({ kind }) => kind === 'program');
  const rivals = programs.length ? programs : binaries.filter(standsAlone);
  return new Set(rivals.map(({ digest }) => digest)).size === 1 ? rivals[0] : undefined;
}

/**
 * Binds by the rules of a job that is sent these files: by build-id, else by an unambiguous name,
 * else a sole binary to a sole module.
 * @param {TraceModule[]} modules
 * @param {Binary[]} binaries
 * @returns {Bindings}
 */
export function matchBinaries(modules, binaries) {
  /** @param {TraceModule} module */
  function binaryOf({ name, build_id: buildId }) {
    const kallsyms = name === '[kernel.kallsyms]' && binaries.find((binary) => binary.name === 'kallsyms');
    if (kallsyms) return kallsyms;
    if (buildId) return soleOf(binaries.filter((binary) => binary.build_id === buildId));
    const namesakes = modules.filter((other) => baseName(other.name) === baseName(name));
    const named = soleOf(binaries.filter((binary) => binary.name.replace(/\.debug$/, '') === baseName(name)));
    if (named && namesakes.length === 1) return named;
    return modules.length === 1 ? soleOf(binaries) : undefined;
  }
  return new Map(modules.flatMap((module) => {
    const binary = binaryOf(module);
    return binary ? [[module.name, binary.digest]] : [];
  }));
}

/** @returns {Map<string, string>} From a trace's id to its query, the latest last. */
const remembered = () => new Map(JSON.parse(localStorage.getItem(KEY) ?? '[]'));

/**
 * The daemon keeps no bindings, so the list of traces takes them from here.
 * @param {string} traceId
 * @param {Bindings} bindings
 */
export function remember(traceId, bindings) {
  const all = remembered();
  all.delete(traceId);
  all.set(traceId, String(queryOf(bindings)));
  localStorage.setItem(KEY, JSON.stringify([...all].slice(-MAX_REMEMBERED)));
}

/** @param {string} traceId */
export const recall = (traceId) => new URLSearchParams(remembered().get(traceId));
