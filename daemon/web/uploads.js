// Sends traces and binaries, and shows how far each has come.

import { get, post, Problem, upload, urlOf } from './api.js';
import { fill, h } from './dom.js';
import { bytes } from './format.js';
import { icon } from './icons.js';
import { explain, isAbort } from './states.js';

/** These texts stand in for the binary of compiled scripts, and for the kernel's. */
const SYMBOL_MAP = /^(perf-\d+\.map|kallsyms)$/;
const ELF_MAGIC = '\x7fELF';

/** The line of one file. */
class Progress {
  /** @param {File} file */
  constructor(file) {
    this.file = file;
    this.text = h('span', 'status', 'Waiting');
    this.bar = h('progress', { max: file.size || 1, value: 0, 'aria-label': file.name });
    this.element = h('li', {}, icon('file'), h('span', 'name', file.name), this.text, this.bar);
  }

  /** @param {number} sent */
  uploading(sent) {
    this.bar.value = sent;
    fill(this.text, `Uploading ${bytes(sent)} of ${bytes(this.file.size)}`);
    if (sent >= this.file.size) this.working('Checking');
  }

  /** @param {string} text For work of unknown length. */
  working(text) {
    this.bar.removeAttribute('value');
    fill(this.text, text);
  }

  /**
   * @param {'check' | 'alert'} outcome
   * @param {string} text
   */
  end(outcome, text) {
    this.element.className = outcome;
    fill(this.text, text);
    fill(this.element, icon(outcome), h('span', 'name', this.file.name), this.text);
  }

  /** @param {unknown} error */
  fail(error) {
    if (isAbort(error)) throw error;
    this.text.setAttribute('role', 'alert');
    this.end('alert', explain(error));
  }
}

/**
 * @param {string} path
 * @param {Record<string, string>} query
 * @param {Progress} progress
 * @param {AbortSignal} signal
 */
const sendFile = (path, query, progress, signal) => upload(
  urlOf(path, { name: progress.file.name, ...query }), progress.file,
  (sent) => progress.uploading(sent), signal);

/**
 * It is not indexed yet, since a file after it may add to it.
 * @param {Progress} progress
 * @param {string} keep
 * @param {AbortSignal} signal
 * @returns {Promise<Binary>}
 */
const storeBinary = (progress, keep, signal) =>
  sendFile('binaries', { index: 'false', keep }, progress, signal).catch((error) => {
    // Other code has its build-id, but the page names it by its digest.
    if (error.code === 'build_id_conflict') return get(`binaries/${error.digest}`, signal);
    throw error;
  });

/**
 * @param {Binary} binary
 * @param {Progress} progress
 * @param {AbortSignal} signal
 */
async function index(binary, progress, signal) {
  const start = Date.now();
  const timer = setInterval(
    () => progress.working(`Indexing, ${Math.round((Date.now() - start) / 1000)} s`), 1000);
  progress.working('Indexing');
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

/** @param {File} file */
const isElf = (file) => file.slice(0, ELF_MAGIC.length).text().then(
  (head) => head === ELF_MAGIC,
  () => { throw new Problem({ code: 'unreadable', detail: 'it cannot be read; give files, not folders' }); });

/**
 * A file that is refused does not stop the others.
 * @param {File[]} files
 * @param {HTMLElement} area Gets their lines.
 * @param {AbortSignal} signal
 * @param {boolean} [onlyBinaries] Otherwise a file that is not ELF is taken for a trace.
 * @param {boolean} [mayPublish] Otherwise the files stay the caller's own.
 */
export async function uploadFiles(files, area, signal, onlyBinaries = false, mayPublish = false) {
  const lines = files.map((file) => new Progress(file));
  fill(area, h('ul', { class: 'uploads', 'aria-label': 'Uploads' }, ...lines.map((line) => line.element)));
  const keep = String(mayPublish || (await get('status', signal)).space !== 'shared');
  /** @type {Trace[]} */
  const traces = [];
  /** @type {Map<Progress, Binary>} */
  const stored = new Map();
  for (const line of lines) {
    try {
      if (await isElf(line.file) || onlyBinaries || SYMBOL_MAP.test(line.file.name)) {
        stored.set(line, await storeBinary(line, keep, signal));
        line.working('Stored');
      } else {
        traces.push(await sendFile('traces', { keep }, line, signal));
        line.end('check', traces[traces.length - 1].kind_title);
      }
    } catch (error) {
      line.fail(error);
    }
  }
  const programs = [...stored.values()].filter(({ kind }) => kind === 'program');
  for (const [line, binary] of stored) {
    const isCompanion = !standsAlone(binary) ||
      (binary.kind === 'debug' && programs.some((program) => program.build_id === binary.build_id));
    try {
      if (!isCompanion) await index(binary, line, signal);
      line.end('check', isCompanion ? 'Stored' : 'Indexed');
    } catch (error) {
      line.fail(error);
      stored.delete(line);
    }
  }
  return { traces, binaries: [...stored.values()], allStored: traces.length + stored.size === files.length };
}
