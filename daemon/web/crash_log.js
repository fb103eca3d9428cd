// A crash log with names in its frames, and all its other lines as they were. A long one is shown
// in parts, at first the one with its last crash.

import { post } from './api.js';
import { copyButton, iconButton } from './controls.js';
import { fill, h } from './dom.js';
import { count, counted, place } from './format.js';
import { note } from './route.js';
import { report } from './states.js';
import { wordedReason } from './wording.js';

const SHOWN_LINES = 2000;
/** Above a stack, they say what it is of. */
const TITLE_LINES = 4;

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

/** @param {LogExcerpt} log */
function linesOf(log) {
  const lines = log.lines.map((text) => h('div', {}, text || '\n'));
  for (const entry of log.entries) {
    for (let i = 0; i < entry.text_lines; i++) {
      const number = entry.text_line - log.first_line + i;
      const frame = entry.frames[entry.frames.length - entry.text_lines + i];
      if (!lines[number]) continue;
      lines[number].className = entry.reason ? 'frame unresolved' : 'frame';
      if (frame) fill(lines[number], ...emphasized(log.lines[number], frame));
      else if (entry.reason) lines[number].dataset.reason = wordedReason(entry.reason);
    }
  }
  return lines;
}

/** @param {LogExcerpt} log Where its stacks begin, and the nearest ones outside it. */
const stackLines = (log) => /** @type {number[]} */ ([
  log.previous_stack_line,
  ...log.entries.filter((entry) => entry.begins_stack).map((entry) => entry.text_line),
  log.next_stack_line,
].filter(Boolean));

/**
 * @param {HTMLElement} area
 * @param {import('./subject.js').Subject} subject
 * @returns {Promise<Findings>}
 */
export async function loadCrashLog(area, subject) {
  const text = h('div', { class: 'log', role: 'region', 'aria-label': 'The log', tabindex: 0 });
  const extent = h('span', { class: 'muted', role: 'status' });
  /** @type {HTMLElement[]} */
  let lines = [];
  let current = Math.max(0, Math.floor(Number(subject.query.get('line'))) || 0);
  let requests = 0;

  /** @returns {Promise<LogExcerpt>} Around the current line, or else the last crash. */
  const ask = () => post('symbolize/excerpt', subject.job({
    limit: SHOWN_LINES, first_line: current ? Math.max(1, current - SHOWN_LINES / 2) : undefined,
  }), subject.signal);
  let log = await ask();
  const lastLine = () => log.first_line + log.lines.length - 1;

  function draw() {
    lines = linesOf(log);
    const [before, after] = [log.first_line - 1, log.line_count - lastLine()];
    fill(text,
      before > 0 && h('button', { click: () => goTo(Math.min(before, log.line_count)) }, 'Show earlier lines'),
      ...lines, after > 0 && h('button', { click: () => goTo(lastLine() + 1) }, 'Show later lines'));
    fill(extent, `${counted(log.stack_count, 'stack')}, ${count(log.named_frame_count)} of `,
      `${counted(log.frame_count, 'frame')} resolved`, (before > 0 || after > 0) &&
        ` · lines ${count(log.first_line)} to ${count(lastLine())} of ${count(log.line_count)}`);
  }

  function mark() {
    text.querySelector('.current')?.classList.remove('current');
    lines[current - log.first_line]?.classList.add('current');
    text.scrollTop = lines[current - log.first_line - TITLE_LINES]?.offsetTop ?? 0;
  }

  /** @param {number | undefined} line */
  async function goTo(line) {
    if (!line) return;
    current = line;
    const request = ++requests;
    if (line < log.first_line || line > lastLine()) {
      const part = await ask().catch(report);
      if (!part || request !== requests) return;
      log = part;
      draw();
      text.focus();
    }
    note({ line });
    mark();
  }

  fill(area,
    h('div', 'toolbar spread', extent, h('div', 'row',
      log.stack_count > 1 &&
        iconButton('up', 'Previous stack', () => goTo(stackLines(log).filter((line) => line < current).pop())),
      log.stack_count > 1 &&
        iconButton('down', 'Next stack', () => goTo(stackLines(log).find((line) => line > current))),
      copyButton(log.lines.length < log.line_count ? 'Copy these lines' : 'Copy the text',
        () => `${log.lines.join('\n')}\n`))),
    text);
  current ||= log.crash_line ?? 0;
  draw();
  // The banner of missing binaries is yet to take its room.
  requestAnimationFrame(mark);
  return log;
}
