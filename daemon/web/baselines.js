// Chooses the trace that another is compared with: a stored one, or a file.

import { get } from './api.js';
import { searchBox } from './controls.js';
import { fill, folded, h } from './dom.js';
import { fileButton } from './drop.js';
import { ago, bytes, shortId } from './format.js';
import { report } from './states.js';
import { uploadFiles } from './uploads.js';
import { failureIn } from './view_parts.js';

const PAGE_SIZE = '500';

/**
 * @param {HTMLElement} area
 * @param {import('./subject.js').Subject} subject
 */
export async function chooseBaseline(area, subject) {
  const [progress, list] = [h('div'), h('div', 'options')];
  /** @type {ListedTrace[]} */
  const traces = [];
  let [search, next] = ['', ''];

  /** @param {ListedTrace} trace */
  const option = (trace) => h('button', { click: () => subject.change({ baseline: trace.trace_id }) },
    h('span', 'strong', trace.name || shortId(trace.trace_id)),
    h('span', 'muted', [trace.title, bytes(trace.size), ago(trace.stored_at)].join(' · ')));

  function draw() {
    const shown = traces.filter((trace) => trace.trace_id !== subject.trace.trace_id &&
      folded(`${trace.name}\n${trace.title}`).includes(folded(search))).sort((a, b) => b.stored_at - a.stored_at);
    fill(list, ...shown.map(option),
      !shown.length && h('p', 'card blank', search ? 'No trace matches' : 'No other trace is stored.'),
      next && h('button', { click: () => load().catch(report) }, 'Show more'));
  }

  async function load() {
    const page = await get('traces', subject.signal, { limit: PAGE_SIZE, after: next });
    traces.push(...page.traces);
    next = page.next ?? '';
    draw();
  }

  /** @param {File[]} files */
  async function upload(files) {
    const sent = await uploadFiles(files, progress, subject.signal);
    if (sent.traces.length === 1) subject.change({ baseline: sent.traces[0].trace_id });
  }

  fill(area, h('div', 'sheet baselines',
    h('header', {}, h('h2', {}, 'Compare with an earlier trace'),
      h('p', 'muted', 'The flame graph then shows which stacks grew and which shrank. ' +
        'Functions are matched by name, so the two may be of different builds.')),
    h('div', 'row loose spread', searchBox('Find a stored trace', (text) => { search = text; draw(); }, subject.signal),
      fileButton('Upload a trace and its binaries', (files) => upload(files).catch(report))),
    progress, list));
  await load().catch(failureIn(list, 'The stored traces cannot be listed'));
}
