// What a trace is called, and a way to change that.

import { patch } from './api.js';
import { iconButton, showDialog } from './controls.js';
import { h } from './dom.js';
import { refresh } from './route.js';
import { report } from './states.js';

/** @param {import('./subject.js').Subject} subject */
function editTitle({ id, trace }) {
  const input = h('input', { 'aria-label': 'Title', placeholder: trace.name, value: trace.title, autofocus: true });
  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    patch(`traces/${id}`, { title: input.value.trim() }).then((changed) => {
      Object.assign(trace, changed);
      refresh();
    }, report);
  }
  showDialog('Title', h('p', 'muted', 'Everybody who can open this trace sees it in place of the file\'s name.'),
    h('form', { class: 'row grows', submit }, input, h('button', 'primary', 'Save')));
  input.select();
}

/** @param {import('./subject.js').Subject} subject */
export const titleOf = (subject) => [
  h('h1', {}, subject.name),
  subject.trace.can.includes('edit') && iconButton('pencil', 'Change the title', () => editTitle(subject)),
  subject.trace.shared_by ? h('span', 'chip', `shared by ${subject.trace.shared_by.replace(/^token:/, '')}`)
    : subject.trace.shared && h('span', 'chip good', 'shared'),
];
