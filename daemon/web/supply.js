// Gives stored binaries to a trace, and says of each that does not serve it why not.

import { get, Problem } from './api.js';
import { bind, matchBinaries, soleOf } from './bindings.js';
import { baseName } from './format.js';

/** @typedef {import('./bindings.js').Bindable} Bindable */

/** @param {string} detail */
const misfit = (detail) => new Problem({ code: 'mismatch', detail });

/**
 * @param {Binary} binary That matches no module.
 * @param {TraceModule | undefined} module The one that it was meant for, or has the name of.
 */
export const stray = (binary, module) => misfit(module?.build_id
  ? `it is of another build: its build-id is ${binary.build_id ?? 'missing'}, but ${baseName(module.name)} has ` +
    `${module.build_id}; drop the file of that build`
  : 'it matches no module by build-id or name; drop it on the module that it is for');

/**
 * A debug file, a dwz file or split units serve a program that then no longer wants them.
 * @param {Binary} companion
 * @param {TraceModule[]} modules With the binaries that they have now.
 * @param {TraceModule | undefined} meant
 * @param {AbortSignal} signal
 */
async function checkCompanion(companion, modules, meant, signal) {
  const isDebugFile = companion.kind === 'debug';
  const owners = modules.filter((module) =>
    module.digest && (isDebugFile ? module.build_id === companion.build_id : module.wants || !module.status));
  if (!owners.length) throw isDebugFile ? stray(companion, meant) : misfit('no binary of the trace asks for it');
  for (const owner of owners) {
    /** @type {DescribedBinary} */
    const { wants } = await get(`binaries/${owner.digest}`, signal);
    if (wants.some(({ role, name }) => role === companion.kind && (isDebugFile || baseName(name) === companion.name))) {
      throw misfit(`it does not fit ${baseName(owner.name)}, or adds nothing to it; drop the file of the same build`);
    }
  }
}

/**
 * @param {Bindable} subject
 * @param {Binary[]} binaries
 * @param {AbortSignal} signal
 * @param {TraceModule} [chosen] The module that they were dropped on.
 * @returns {Promise<Map<Binary, unknown>>} The errors of those that do not serve it.
 */
export async function supply(subject, binaries, signal, chosen) {
  const traced = subject.trace.modules;
  const modules = subject.modules.map((module) => ({ ...module }));
  const matches = matchBinaries(traced, binaries);
  const sole = soleOf(binaries);
  const free = traced.findIndex(({ name, build_id: buildId }) => name === chosen?.name && !buildId);
  if (sole && free >= 0 && !matches.includes(sole)) matches[free] = sole;

  /** @type {Map<Binary, unknown>} */
  const errors = new Map();
  /** @type {Set<Binary>} */
  const bound = new Set();
  for (const [i, module] of modules.entries()) {
    const binary = matches[i];
    // A debug file adds to the program that serves already.
    if (!binary || (binary.kind === 'debug' && module.status === 'ok')) continue;
    await bind(subject, traced[i], binary, signal).then(() => {
      bound.add(binary);
      Object.assign(module, { digest: binary.digest, build_id: binary.build_id, status: undefined });
    }, (error) => errors.set(binary, error));
  }
  for (const binary of binaries) {
    const meant = chosen ?? modules.find(({ name }) => baseName(name) === binary.name.replace(/\.debug$/, ''));
    if (bound.has(binary)) errors.delete(binary);
    if (bound.has(binary) || errors.has(binary)) continue;
    if (binary.kind === 'program') errors.set(binary, stray(binary, meant));
    else await checkCompanion(binary, modules, meant, signal).catch((error) => errors.set(binary, error));
  }
  return errors;
}
