// The first view: takes files or a pasted log, and lists the stored traces.

import { fill, h } from './dom.js';
import { acceptDrops, fileButton } from './drop.js';
import { icon } from './icons.js';
import { openFiles, openPaste } from './intake.js';
import { token } from './session.js';
import { traceList } from './trace_list.js';

const DRAFT_KEY = 'tracesym.draft';
/** Browsers store a few million characters for a tab. */
const MAX_STORED_DRAFT = 1 << 20;

const EXAMPLE = `==4127==ERROR: AddressSanitizer: heap-use-after-free
    #0 0x55d0c8a01139  (/srv/shop+0x1139) (BuildId: fb66…)
    #1 0x55d0c8a011c4  (/srv/shop+0x11c4) (BuildId: fb66…)`;

/** @type {Map<string, string>} By author. A paste outlasts other views and a reload, until the daemon has it. */
const drafts = new Map();

/** @param {string} author */
const draftOf = (author) => drafts.get(author) ?? sessionStorage.getItem(`${DRAFT_KEY}.${author}`) ?? '';

/**
 * @param {string} author
 * @param {string} text
 */
function setDraft(author, text) {
  drafts.set(author, text);
  sessionStorage.setItem(`${DRAFT_KEY}.${author}`, text.length > MAX_STORED_DRAFT ? '' : text);
}

/**
 * @param {string} author Empty before signing in. Only that draft passes to the next user.
 * @param {Binary[]} binaries
 * @param {AbortSignal} signal
 */
function pasteForm(author, binaries, signal) {
  if (author && draftOf('')) {
    setDraft(author, draftOf(''));
    setDraft('', '');
  }
  /** @type {HTMLTextAreaElement} */
  const log = h('textarea', {
    'aria-label': 'Crash log', placeholder: EXAMPLE, spellcheck: 'false', wrap: 'off', required: true,
    input: () => setDraft(author, log.value),
    /** @param {KeyboardEvent} event */
    keydown: (event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && form.requestSubmit(),
  }, draftOf(author));
  /** @type {HTMLFormElement} */
  const form = h('form', {
    class: 'card paste',
    /** @param {Event} event */
    submit(event) {
      event.preventDefault();
      const text = log.value;
      openPaste(text, binaries, signal, () => draftOf(author) === text && setDraft(author, ''));
    },
  }, h('h2', {}, 'Paste a crash log'), log,
  h('div', 'row spread', h('span', 'muted', 'Any text with stack frames'), h('button', {}, 'Symbolize')));
  return form;
}

/** @param {import('./main.js').Scene} scene */
export async function showHome({ main, status, signal }) {
  /** @type {Binary[]} */
  const binaries = [];
  /** @param {File[]} files */
  const take = (files) => openFiles(files, binaries, signal);
  const list = await traceList(signal);
  fill(main, acceptDrops(h('div', 'page home',
    h('header', {}, h('h1', {}, 'Look at a trace'),
      h('p', 'lead', 'Addresses become names, call trees, flame graphs and latencies.')),
    h('div', 'intake',
      h('div', 'drop-zone', h('div', 'badge', icon('upload')),
        h('h2', {}, 'Drop a trace and its binaries'),
        h('p', 'muted', 'A profile, a recording, a core or a crash log, with its programs and debug files. ' +
          'Many crashes at once are grouped.'),
        fileButton('Choose files', take, 'primary')),
      pasteForm(token() ? status.caller : '', binaries, signal)),
    list), take));
}
