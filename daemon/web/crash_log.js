// A crash log with names in its frames, and all its other lines as they were.

import { post, requestOf, send, urlOf } from './api.js';
import { fill, h } from './dom.js';
import { bytes, counted, place } from './format.js';
import { report, toast } from './states.js';

const MAX_SHOWN_BYTES = 1 << 20;

/** @typedef {import('./subject.js').Subject} Subject */

/**
 * @param {Subject} subject
 * @returns {Promise<CrashLog>} Of a long log, only the start of the text.
 */
async function fetchLog(subject) {
  const { signal } = subject;
  if (subject.trace.size <= MAX_SHOWN_BYTES) return post('symbolize', subject.job(), signal);
  const response = await send(urlOf('symbolize'), { ...requestOf('POST', subject.job({ format: 'text' })), signal });
  const reader = /** @type {ReadableStream<Uint8Array>} */ (response.body).getReader();
  const chunks = [];
  for (let size = 0, chunk; size < MAX_SHOWN_BYTES && (chunk = (await reader.read()).value); size += chunk.length) {
    chunks.push(chunk);
  }
  await reader.cancel();
  const warnings = response.headers.get('Tracesym-Warning');
  return {
    text: await new Blob(chunks).slice(0, MAX_SHOWN_BYTES).text(),
    stacks: [],
    modules: subject.trace.modules,
    unresolved: Number(response.headers.get('Tracesym-Unresolved')),
    warnings: warnings ? [decodeURIComponent(warnings)] : [],
  };
}

/**
 * @param {string} line
 * @param {Frame} frame
 * @returns {import('./dom.js').Child[]} The line, with the frame's function and place set off.
 */
function emphasized(line, frame) {
  const where = frame.file ? line.lastIndexOf(place(frame)) : -1;
  const head = where < 0 ? line : line.slice(0, where);
  const name = frame.function ?? '';
  const start = head.lastIndexOf(name);
  if (start < 0) return [line];
  return [head.slice(0, start), h('b', {}, name), head.slice(start + name.length),
    where >= 0 && h('span', 'source', line.slice(where))];
}

/** @param {CrashLog} log */
function linesOf(log) {
  const texts = log.text.replace(/\n$/, '').split('\n');
  const lines = texts.map((text) => h('div', {}, text || '\n'));
  for (const entry of log.stacks.flatMap((stack) => stack.entries)) {
    for (let i = 0; i < entry.text_lines; i++) {
      const number = entry.text_line - 1 + i;
      const frame = entry.frames[entry.frames.length - entry.text_lines + i];
      if (!lines[number]) break;
      lines[number].className = frame ? 'frame' : 'frame unresolved';
      if (frame) fill(lines[number], ...emphasized(texts[number], frame));
      else if (entry.reason) lines[number].dataset.reason = entry.reason.replaceAll('_', ' ');
    }
  }
  return lines;
}

/**
 * @param {HTMLElement} area
 * @param {Subject} subject
 * @returns {Promise<Findings>}
 */
export async function loadCrashLog(area, subject) {
  const log = await fetchLog(subject);
  const entries = log.stacks.flatMap((stack) => stack.entries);
  const resolved = entries.filter((entry) => entry.frames.length).length;
  const isCut = subject.trace.size > MAX_SHOWN_BYTES;
  const text = h('div', { class: 'log', role: 'region', 'aria-label': 'The log', tabindex: 0 });
  for (const line of linesOf(log)) text.append(line);
  fill(area,
    h('div', 'toolbar spread',
      h('span', 'muted', isCut
        ? `This is the first ${bytes(MAX_SHOWN_BYTES)}. The download has all of it.`
        : `${counted(log.stacks.length, 'stack')}, ${resolved} of ${counted(entries.length, 'frame')} resolved`),
      navigator.clipboard && h('button', {
        click: () => navigator.clipboard.writeText(log.text).then(() => toast('Copied'), report),
      }, 'Copy the text')),
    text);
  return log;
}
