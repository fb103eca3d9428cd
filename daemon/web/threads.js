// The threads of a core or a minidump, the crashed one first. Those with the same stack are one card.

import { post } from './api.js';
import { backtrace, foldingCard, frameRow } from './backtrace.js';
import { searchBox } from './controls.js';
import { fill, folded, h } from './dom.js';
import { count, counted, listed } from './format.js';
import { functionName } from './names.js';
import { note } from './route.js';
import { worded } from './wording.js';

/** Of a search's matches, or of all. */
const MAX_OPEN_CARDS = 3;

/** @param {CoreThread} thread */
const labelOf = ({ tid, name }) => name ? `${name} (${tid})` : String(tid);

/** @param {CoreThread[]} threads */
function byStack(threads) {
  /** @type {Map<string, CoreThread[]>} */
  const groups = new Map();
  for (const thread of threads) {
    const key = `${thread.crashed} ${thread.cut} ${thread.entries.map(({ pc }) => pc)}`;
    if (!groups.get(key)?.push(thread)) groups.set(key, [thread]);
  }
  return [...groups.values()];
}

/**
 * @param {CoreThread} thread
 * @param {string} search
 */
function rowsOf({ entries }, search) {
  let number = 0;
  return entries.flatMap(({ pc, module, address, frames, reason, ...entry }) => {
    const omitted = entry.omitted_before ?? 0;
    const label = `#${(number += omitted + 1) - 1}`;
    const shown = frames.length ? frames : [{ address: address ?? pc, reason }];
    return [
      ...omitted ? [h('li', 'gap', `${counted(omitted, 'frame is', 'frames are')} left out`)] : [],
      ...shown.map((frame, i) => frameRow(i ? '' : label, { module, ...frame }, {
        search,
        notes: i + 1 < shown.length ? ['inlined']
          : [entry.is_signal_frame && 'signal handler', entry.by_frame_pointer && 'by frame pointer'],
      }))];
  });
}

/**
 * @param {CoreThread[]} threads With one stack.
 * @param {string} search
 * @param {boolean} isOpen
 */
function card(threads, search, isOpen) {
  const [first] = threads;
  const labels = threads.map(labelOf);
  const named = first.entries.find(({ frames }) => frames.length);
  return foldingCard([
    h('b', {}, threads.length > 1 ? counted(threads.length, 'thread') : `Thread ${labels[0]}`),
    first.crashed && h('span', 'chip bad', 'crashed'),
    h('span', 'called muted', named && named !== first.entries[0] && h('span', 'unnamed', '?? called from'),
      named && functionName(named.frames[0].function ?? '??')),
    h('span', 'muted', counted(first.entries.length, 'frame')),
  ], () => [
    threads.length > 1 && h('p', { class: 'muted', title: labels.join(', ') }, listed(labels, 12)),
    backtrace(rowsOf(first, search)), first.cut && h('p', 'warn', worded(first.cut)),
  ], isOpen);
}

/** @param {Core} core */
function cause({ signal, process }) {
  const who = `${process.name || 'The process'} (${process.pid})`;
  if (!signal) return [`${who} was saved while it ran`];
  return [h('b', 'bad', signal.name), signal.code && ` (${signal.code})`, signal.address && ` at ${signal.address}`,
    ` in ${who}`];
}

/**
 * @param {HTMLElement} area
 * @param {import('./subject.js').Subject} subject
 * @returns {Promise<Findings>}
 */
export async function loadThreads(area, subject) {
  const job = { traces: [subject.id], modules: Object.fromEntries(subject.bindings), on_missing: 'continue' };
  /** @type {Core} */
  const core = await post('symbolize', job, subject.signal);
  const cards = h('div', { class: 'threads', role: 'region', 'aria-label': 'Threads', tabindex: 0 });
  const extent = h('span', { class: 'muted', role: 'status' });

  /** @param {string} search */
  function show(search) {
    /** @param {string | undefined} text */
    const matches = (text) => folded(text ?? '').includes(folded(search));
    const threads = core.threads.filter((thread) => matches(labelOf(thread)) || thread.entries.some((entry) =>
      matches(entry.module) || entry.frames.some((frame) => matches(frame.function) || matches(frame.file))));
    const groups = byStack(threads);
    fill(extent, search && `${count(threads.length)} of `, counted(core.threads.length, 'thread'),
      `, ${counted(groups.length, 'distinct stack')}`);
    fill(cards, ...groups.map((group, i) => card(group, search, !i || groups.length <= MAX_OPEN_CARDS)),
      !groups.length && h('p', 'blank', 'No thread matches.'));
  }

  const search = subject.query.get('find') ?? '';
  fill(area, h('div', 'toolbar spread',
    h('div', 'row loose', searchBox('Find a thread or a function', (text) => {
      note({ find: text || undefined });
      show(text);
    }, subject.signal, search), extent), h('p', 'cause', ...cause(core))), cards);
  show(search);
  return core;
}
