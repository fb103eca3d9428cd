// The stored binaries, with what each has and lacks.

import { get } from './api.js';
import { deleteButton } from './deletion.js';
import { fill, h } from './dom.js';
import { acceptDrops, fileButton } from './drop.js';
import { bytes, isNamedById, shortId } from './format.js';
import { icon } from './icons.js';
import { addBinaries } from './intake.js';
import { buildsOf, FILE_FILTERS, listing, stateChips, uploadCell } from './listing.js';
import { emptyState, explain, isAbort } from './states.js';
import { standsAlone } from './uploads.js';

const MAX_WANTS = 3;

const FEATURES = [['symbols', 'Symbols'], ['lines', 'Lines'], ['inlines', 'Inlines'], ['xray', 'XRay']];

/** @type {Record<string, string>} */
const KINDS = {
  program: 'Program', debug: 'Debug file', dwz: 'dwz file', dwo: 'Split units', bitcode: 'Bitcode',
};

/** @param {DescribedBinary} binary */
const featureChips = ({ has }) => FEATURES.map(([feature, label]) => has.includes(feature)
  ? h('span', 'chip good', icon('check'), h('span', 'unseen', 'has '), label)
  : h('span', 'chip absent', icon('cross'), h('span', 'unseen', 'lacks '), label));

/** @param {DescribedBinary} binary */
const lacks = ({ wants, conflict }) => [
  ...wants.slice(0, MAX_WANTS).map(({ role, name, id }) => h('div', { class: 'warn small', title: id ?? name },
    `Lacks its ${KINDS[role].toLowerCase()} `, !isNamedById(name) && h('code', {}, name))),
  wants.length > MAX_WANTS && h('div', 'muted small', `and ${wants.length - MAX_WANTS} more`),
  conflict && h('div', 'warn small', 'Other code has its build-id'),
];

/**
 * @param {Binary & Stored} binary
 * @param {AbortSignal} signal
 */
function binaryRow(binary, signal) {
  const name = binary.name || shortId(binary.digest);
  const has = h('td', 'features');
  if (standsAlone(binary)) {
    get(`binaries/${binary.digest}`, signal, { wait: '5' }).then(
      (described) => fill(has, h('div', 'labels', ...featureChips(described)), ...lacks(described)),
      (error) => isAbort(error) || fill(has, h('span', 'bad', explain(error))));
  }
  const consequence = `${binary.build_count > 1 ? `${binary.build_count} builds hold it, and all of them lose it. ` : ''
  }Traces that need it will lose their names.`;
  return h('tr', {},
    h('td', 'wraps', h('span', 'strong', name), ...stateChips(binary),
      h('div', 'muted small', `${KINDS[binary.kind] ?? binary.kind} · `,
        h('code', { title: binary.build_id ?? binary.digest },
          binary.build_id ? shortId(binary.build_id) : 'no build-id'))),
    h('td', 'builds', ...buildsOf(binary, 'binaries')), has,
    h('td', 'number muted', bytes(binary.size)), uploadCell(binary),
    h('td', 'actions', binary.can.includes('delete') &&
      deleteButton(name, consequence, `binaries/${binary.digest}`, [['force', 'true']])));
}

/** @param {import('./main.js').Scene} scene */
export async function showBinaries({ main, status, signal }) {
  /** @param {File[]} files */
  const take = (files) => addBinaries(files, signal);
  const list = await listing({
    path: 'binaries', hint: 'Name, id, KEY=VALUE or owner:NAME', filters: FILE_FILTERS,
    headings: ['Name', 'Builds', 'Has', 'Size#', 'Uploaded', ''],
    row: (/** @type {Binary & Stored} */ binary) => binaryRow(binary, signal),
    blank: () => h('div', 'card', emptyState('upload', 'No binaries yet',
      h('p', {}, 'Drop programs, libraries or debug files here.'))),
  }, signal);
  document.title = 'Binaries · tracesym';
  fill(main, acceptDrops(h('div', 'page',
    h('header', 'row loose spread',
      h('div', {}, h('h1', {}, 'Binaries'),
        h('p', 'lead', 'A debug file adds to its program, in any order.',
          status.space === 'shared' && ' What you upload here, every user of this service can read.')),
      fileButton('Upload binaries', take, 'primary')),
    list), take));
}
