// Asks before something is deleted, says what that will free, and stays if it fails.

import { remove } from './api.js';
import { iconButton, showDialog } from './controls.js';
import { fill, h } from './dom.js';
import { bytes, counted } from './format.js';
import { refresh } from './route.js';
import { report } from './states.js';

/** @param {Deletion} deletion */
const effectOf = ({ deleted_files: deleted, freed_bytes: freed, kept_files: kept }) =>
  `This deletes ${counted(deleted, 'file')}, and frees ${bytes(freed)}.${
    kept ? ` ${counted(kept, 'file stays', 'files stay')}, for other uploads.` : ''}`;

/**
 * @param {string} name
 * @param {string} consequence
 * @param {string} path
 * @param {string[][]} [options]
 */
export const deleteButton = (name, consequence, path, options = []) => iconButton('trash', `Delete ${name}`, () => {
  const effect = h('p', { role: 'status' });
  const confirm = h('button', {
    class: 'danger',
    async click() {
      confirm.disabled = true;
      await remove(path, options).then(refresh, report);
      confirm.disabled = false;
    },
  }, 'Delete');
  const dialog = showDialog(`Delete ${name}?`, effect, h('p', 'muted', consequence),
    h('footer', 'row end', h('button', { autofocus: true, click: () => dialog.close() }, 'Cancel'), confirm));
  remove(path, [...options, ['dry_run', 'true']])
    .then(async (response) => fill(effect, effectOf(await response.json())), report);
});
