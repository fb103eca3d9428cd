// Which binary serves which module of a trace. The daemon keeps that with the trace. For a trace that
// the user cannot change, it stands in the address as module=NAME=ID.

import { patch, post, Problem } from './api.js';
import { baseName } from './format.js';
import { standsAlone } from './uploads.js';

/** @typedef {Map<string, string>} Bindings From a module's name to an id. */

/**
 * @typedef {object} Bindable
 * @property {string} id
 * @property {Trace} trace
 * @property {TraceModule[]} modules With what a job has found of them, if one has run.
 * @property {Bindings} bindings Those of the address.
 */

/**
 * @param {URLSearchParams} query
 * @param {string} [member]
 * @returns {Bindings}
 */
export const bindingsIn = (query, member = 'module') => new Map(query.getAll(member)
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
 * @returns {(Binary | undefined)[]} One for each module.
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
  return modules.map(binaryOf);
}

/**
 * A binary that is refused changes nothing.
 * @param {Bindable} subject
 * @param {TraceModule} module As the trace has it. A log may give one name to several builds.
 * @param {Binary} binary
 * @param {AbortSignal} signal
 */
export async function bind({ id, trace, bindings }, { name, build_id: buildId }, binary, signal) {
  if (trace.can.includes('edit')) {
    Object.assign(trace, await patch(`traces/${id}`, { modules: { [buildId ?? name]: binary.digest } }, signal));
    bindings.delete(name);
    return;
  }
  // A build-id goes on serving when the file is replaced, or gets its debug file.
  const chosen = binary.conflict ? binary.digest : binary.build_id ?? binary.digest;
  /** @type {Findings | false} */
  const found = trace.views.length > 0 && await post('tree',
    { traces: [id], modules: Object.fromEntries([...bindings, [name, chosen]]), on_missing: 'continue', limit: 0 },
    signal);
  if (found && found.modules.some((module) => module.name === name && module.status === 'mismatch')) {
    throw new Problem({ code: 'mismatch', detail: `it is not the build of ${name} that ran; drop that build` });
  }
  bindings.set(name, chosen);
}

/**
 * A link may name a file that is gone, or that only its sender has, while the build is stored.
 * @param {Bindable} subject Loses those bindings.
 * @returns {boolean} Whether there were any.
 */
export const dropDeadBindings = ({ modules, bindings }) =>
  modules.filter(({ name, status }) => status === 'missing' && bindings.delete(name)).length > 0;
