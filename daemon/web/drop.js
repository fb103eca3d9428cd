// Takes files that are dropped or chosen.

import { h } from './dom.js';

/** @typedef {(files: File[]) => unknown} FileTaker */

/**
 * @template {HTMLElement} Target
 * @param {Target} target
 * @param {FileTaker} take
 */
export function acceptDrops(target, take) {
  target.addEventListener('dragover', (event) => {
    if (event.dataTransfer?.types.includes('Files')) target.classList.add('dragged-over');
  });
  target.addEventListener('dragleave', () => target.classList.remove('dragged-over'));
  target.addEventListener('drop', (event) => {
    target.classList.remove('dragged-over');
    if (!event.dataTransfer?.files.length || event.defaultPrevented) return;
    event.preventDefault();
    take([...event.dataTransfer.files]);
  });
  return target;
}

/**
 * @param {string} label
 * @param {FileTaker} take
 * @param {string} [style] The button's class.
 */
export function fileButton(label, take, style) {
  const input = h('input', {
    type: 'file', multiple: true, hidden: true,
    change() {
      const files = [...input.files ?? []];
      input.value = '';
      if (files.length) take(files);
    },
  });
  return h('span', {}, input, h('button', { class: style, click: () => input.click() }, label));
}
