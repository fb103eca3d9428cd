// Chooses the trace that another is compared with: a stored one, or a file.

import { get } from './api.js';
import { searchBox } from './controls.js';
import { fill, h } from './dom.js';
import { fileButton } from './drop.js';
import { ago, bytes, traceName } from './format.js';
import { openFiles } from './intake.js';
import { filtersOf, idOf } from './listing.js';
import { failureIn } from './view_parts.js';

const MAX_CHOICES = '50';

/**
 * @param {HTMLElement} area
 * @param {import('./subject.js').Subject} subject
 */
export async function chooseBaseline(area, subject) {
  const list = h('div', 'options');
  let requests = 0;

  /** @param {ListedTrace} trace */
  const option = (trace) => h('button', { click: () => subject.change({ baseline: idOf(trace) }) },
    h('span', 'strong', traceName(trace)),
    h('span', 'muted', [trace.kind_title, bytes(trace.size), ago(trace.uploaded_at)].join(' · ')));

  /** @param {string} search */
  async function load(search) {
    const request = ++requests;
    /** @type {{traces: ListedTrace[], next: string | null}} */
    const { traces, next } = await get('traces', subject.signal,
      [...filtersOf(search), ['keep', 'any'], ['sort', 'time'], ['limit', MAX_CHOICES]]);
    if (request !== requests) return;
    const others = traces.filter((trace) => ![trace.trace_id, trace.link_id].includes(subject.id));
    fill(list, ...others.map(option),
      !others.length && h('p', 'card blank', search ? 'No trace matches' : 'No other trace is stored.'),
      next && h('p', 'muted', 'These are the newest. Search to find others.'));
  }

  /** @param {string} search */
  const find = (search) => load(search).catch(failureIn(list, 'The stored traces cannot be listed'));
  /** @param {File[]} files */
  const upload = (files) =>
    openFiles(files, [], subject.signal, ([{ id }]) => subject.routeTo('diff', { baseline: id }));

  fill(area, h('div', 'sheet baselines',
    h('header', {}, h('h2', {}, 'Compare with an earlier trace'),
      h('p', 'muted', 'The flame graph then shows which stacks grew and which shrank. ' +
        'Functions are matched by name, so the two may be of different builds.')),
    h('div', 'row loose spread', searchBox('Find a stored trace', find, subject.signal),
      fileButton('Upload a trace and its binaries', upload)),
    list));
  await find('');
}
