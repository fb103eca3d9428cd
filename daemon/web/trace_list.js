// The stored traces, of which some can be chosen to be grouped.

import { deleteButton } from './deletion.js';
import { h } from './dom.js';
import { bytes, count, traceName } from './format.js';
import { buildsOf, FILE_FILTERS, idOf, listing, stateChips, uploadCell } from './listing.js';
import { go, linkTo } from './route.js';

/** @param {ListedTrace} trace */
function traceRow(trace) {
  const [id, name] = [idOf(trace), traceName(trace)];
  const consequence = trace.shared ? 'The colleagues who have its link lose it too.' : 'Its link will stop working.';
  return h('tr', {},
    h('td', 'pick', h('input', { type: 'checkbox', value: id, 'aria-label': `Choose ${name}` })),
    h('td', 'wraps',
      h('a', { class: 'strong', href: linkTo({ path: ['trace', id], query: new URLSearchParams() }) }, name),
      ...stateChips(trace), trace.shared && h('span', 'chip good', 'shared'),
      h('div', 'muted small', [trace.kind_title, trace.title && trace.name].filter(Boolean).join(' · '))),
    h('td', 'builds', ...buildsOf(trace, '')),
    h('td', 'number muted', bytes(trace.size)), uploadCell(trace),
    h('td', 'actions', trace.can.includes('delete') &&
      deleteButton(name, consequence, `traces/${trace.trace_id}`, [['force', 'true']])));
}

/** @param {AbortSignal} signal */
export async function traceList(signal) {
  const section = h('section', { change: showChoice });
  const boxes = () => [...section.querySelectorAll('tbody')].flatMap((body) => [...body.querySelectorAll('input')]);
  const chosen = () => boxes().filter((box) => box.checked).map((box) => ['trace', box.value]);
  /** @type {HTMLInputElement} */
  const all = h('input', {
    type: 'checkbox', 'aria-label': 'Choose all',
    change() { for (const box of boxes()) box.checked = all.checked; },
  });
  const group = h('button', {
    title: 'Say which of the chosen logs and cores are the same crash',
    click: () => go({ path: ['crashes'], query: new URLSearchParams(chosen()) }),
  });

  function showChoice() {
    const { length } = chosen();
    group.disabled = !length;
    group.textContent = length ? `Group ${count(length)} by crash` : 'Group by crash';
    all.checked = length > 0 && length === boxes().length;
  }

  section.append(h('div', 'row spread', h('h2', {}, 'Stored traces'), group), await listing({
    path: 'traces', hint: 'Name, id, KEY=VALUE or owner:NAME', filters: FILE_FILTERS, row: traceRow,
    headings: [all, 'Name', 'Labels', 'Size#', 'Uploaded', ''],
    blank: () => h('p', 'card blank', 'None yet. What you keep or share is listed here.'),
    onChange: showChoice,
  }, signal));
  return section;
}
