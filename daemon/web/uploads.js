// Sends traces and binaries, and has the binaries indexed.

import { get, post, Problem, upload, urlOf } from './api.js';

/** These texts stand in for the binary of compiled scripts, and for the kernel's. */
const SYMBOL_MAP = /^(perf-\d+\.map|kallsyms)$/;
const ELF_MAGIC = 0x7f454c46;
const ELF_TYPE_OFFSET = 16;
/** ET_CORE, in either byte order. */
const CORE_TYPES = [0x0004, 0x0400];

/** @typedef {import('./tray.js').Progress} Progress */

/**
 * @param {string} path
 * @param {Record<string, string>} query
 * @param {Progress} line
 * @param {AbortSignal} signal
 */
const sendFile = (path, query, line, signal) => upload(
  urlOf(path, { ...line.file.name && { name: line.file.name }, ...query }), line.file,
  (sent) => line.uploading(sent), signal);

/**
 * It is not indexed yet, since a file after it may add to it.
 * @param {Progress} line
 * @param {string} keep
 * @param {AbortSignal} signal
 * @returns {Promise<Binary>}
 */
const storeBinary = (line, keep, signal) =>
  sendFile('binaries', { index: 'false', keep }, line, signal).catch((error) => {
    // Other code has its build-id, but the page names it by its digest.
    if (error.code === 'build_id_conflict') return get(`binaries/${error.digest}`, signal);
    throw error;
  });

/**
 * @param {Binary} binary
 * @param {Progress} line
 * @param {AbortSignal} signal
 */
async function index(binary, line, signal) {
  const start = Date.now();
  const timer = setInterval(() => line.working(`Indexing, ${Math.round((Date.now() - start) / 1000)} s`), 1000);
  line.working('Indexing');
  try {
    for (let status = 'pending'; status !== 'ok';) {
      const reply = await post('lookup', { modules: [{ id: binary.digest, addresses: ['0x0'] }] }, signal);
      status = reply.modules[0].status;
      if (status !== 'ok' && status !== 'pending') {
        throw new Problem({ code: status, detail: reply.warnings[0] ?? `it is ${status}` });
      }
    }
  } finally {
    clearInterval(timer);
  }
}

/** @param {Binary} binary Whether a module can be bound to it. */
export const standsAlone = ({ kind }) => kind === 'program' || kind === 'debug';

/** @param {File} file A core is ELF too, but is a trace. */
async function isBinary(file) {
  const head = new DataView(await file.slice(0, ELF_TYPE_OFFSET + 2).arrayBuffer().catch(() => {
    throw new Problem({ code: 'unreadable', detail: 'it cannot be read; give files, not folders' });
  }));
  return SYMBOL_MAP.test(file.name) || (head.byteLength > ELF_TYPE_OFFSET + 1 &&
    head.getUint32(0) === ELF_MAGIC && !CORE_TYPES.includes(head.getUint16(ELF_TYPE_OFFSET)));
}

/**
 * A file that is refused has its line ended, and does not stop the others.
 * @param {Progress[]} lines
 * @param {AbortSignal} signal
 * @param {object} how
 * @param {boolean} [how.onlyBinaries] Otherwise a file that is no binary is taken for a trace.
 * @param {boolean} [how.mayPublish] Otherwise the files stay the caller's own.
 */
export async function storeFiles(lines, signal, { onlyBinaries = false, mayPublish = false } = {}) {
  const keep = String(mayPublish || (await get('status', signal)).space !== 'shared');
  /** @type {Map<Progress, Trace>} */
  const traces = new Map();
  /** @type {Map<Progress, Binary>} */
  const binaries = new Map();
  for (const line of lines) {
    try {
      if (await isBinary(line.file) || onlyBinaries) binaries.set(line, await storeBinary(line, keep, signal));
      else traces.set(line, await sendFile('traces', { keep, needs_frames: 'true' }, line, signal));
      line.working('Stored');
    } catch (error) {
      line.fail(error);
    }
  }
  const programs = [...binaries.values()].filter(({ kind }) => kind === 'program');
  for (const [line, binary] of binaries) {
    const isCompanion = !standsAlone(binary) ||
      (binary.kind === 'debug' && programs.some((program) => program.build_id === binary.build_id));
    try {
      if (!isCompanion) await index(binary, line, signal);
      line.working('Stored');
    } catch (error) {
      line.fail(error);
      binaries.delete(line);
    }
  }
  return { traces, binaries };
}
