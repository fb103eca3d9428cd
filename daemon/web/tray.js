// The files on their way to the daemon, above whichever view is shown. What went wrong stays there.

import { Problem } from './api.js';
import { byId, fill, h } from './dom.js';
import { bytes, count, counted } from './format.js';
import { icon } from './icons.js';
import { refresh } from './route.js';
import { whileSameUser } from './session.js';
import { explain, isAbort } from './states.js';

const tray = byId('tray');

window.addEventListener('beforeunload', (event) => {
  if (tray.querySelector('.running')) event.preventDefault();
});

/** The line of one file. */
export class Progress {
  /** @param {File} file */
  constructor(file) {
    this.file = file;
    this.label = file.name || 'Pasted log';
    /** @type {'' | 'check' | 'alert'} */
    this.outcome = '';
    this.text = h('span', 'status', 'Waiting');
    this.bar = h('progress', { max: file.size || 1, value: 0, 'aria-label': this.label });
    this.element = h('li', {}, icon('file'), h('span', 'name', this.label), this.text, this.bar);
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
    this.outcome = this.element.className = outcome;
    fill(this.text, text);
    fill(this.element, icon(outcome), h('span', 'name', this.label), this.text);
  }

  /** @param {unknown} error */
  fail(error) {
    if (isAbort(error)) throw error;
    this.end('alert', explain(error));
  }
}

/**
 * What remains of a batch whose work is done.
 * @typedef {object} Ending
 * @property {boolean} isSeen Whether the view shows the result, so that only failures need to stay.
 * @property {HTMLElement} [link] Leads to the result otherwise.
 */

/**
 * Shows the files while `work` sends them. Only the user ends that: by Cancel, or as another user.
 * @param {File[]} files
 * @param {(lines: Progress[], signal: AbortSignal) => Promise<Ending>} work Ends every line.
 */
export async function runBatch(files, work) {
  const lines = files.map((file) => new Progress(file));
  const controller = new AbortController();
  const head = h('div', 'row spread', h('b', {}, `Sending ${counted(files.length, 'file')}`),
    h('button', { class: 'quiet', click: () => controller.abort() }, 'Cancel'));
  const list = h('ul', { class: 'uploads', 'aria-label': 'Uploads' }, ...lines.map((line) => line.element));
  const batch = h('section', 'running', head, list);
  fill(tray, ...tray.querySelectorAll('.running'), batch);
  whileSameUser().addEventListener('abort', () => controller.abort(), { signal: controller.signal });

  /** @type {Ending} */
  const { isSeen, link } = await work(lines, controller.signal).catch((error) => {
    if (error instanceof Problem && error.code === 'unauthorized') refresh();
    const reason = isAbort(error) ? 'Cancelled.' : explain(error);
    for (const line of lines) if (!line.outcome) line.end('alert', reason);
    return { isSeen: false };
  });
  batch.className = '';
  const failed = lines.filter(({ outcome }) => outcome === 'alert');
  if (isSeen && !failed.length) return batch.remove();
  whileSameUser().addEventListener('abort', () => batch.remove());
  if (failed.length) fill(list, ...failed.map((line) => line.element));
  const summary = !failed.length ? `Stored ${counted(files.length, 'file')}`
    : files.length === 1 ? 'The file could not be used'
      : `${count(failed.length)} of ${files.length} files could not be used`;
  fill(head, h('b', { role: failed.length ? 'alert' : 'status' }, summary),
    h('div', 'row', !isSeen && link, h('button', { class: 'quiet', click: () => batch.remove() }, 'Dismiss')));
}
