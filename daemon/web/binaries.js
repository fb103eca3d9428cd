// The stored binaries, with what each has and lacks.

import { get, remove } from './api.js';
import { deleteButton, table } from './controls.js';
import { fill, h } from './dom.js';
import { acceptDrops, fileButton } from './drop.js';
import { bytes, counted, shortId } from './format.js';
import { icon } from './icons.js';
import { refresh } from './route.js';
import { emptyState, explain, isAbort, report } from './states.js';
import { standsAlone, uploadFiles } from './uploads.js';

const PAGE_SIZE = '50';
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
function lacks({ wants, has }) {
  if (!wants.length) {
    return [h('span', 'muted', has.includes('lines') ? 'Nothing' : 'Debug information: build with -g')];
  }
  return [
    ...wants.slice(0, MAX_WANTS).map(({ role, name, id }) =>
      h('div', { class: 'warn', title: id ?? undefined }, `${KINDS[role]} `, h('code', {}, name || shortId(id ?? '')))),
    wants.length > MAX_WANTS && h('div', 'muted', `and ${wants.length - MAX_WANTS} more`)];
}

/**
 * @param {Binary} binary
 * @param {AbortSignal} signal
 */
function binaryRow(binary, signal) {
  const name = binary.name || shortId(binary.digest);
  const [has, wants] = [h('td', 'chips'), h('td', 'wraps')];
  if (standsAlone(binary)) {
    get(`binaries/${binary.digest}`, signal, { wait: '5' }).then((described) => {
      fill(has, ...featureChips(described));
      fill(wants, ...lacks(described), described.conflict && h('div', 'warn', 'Other code has its build-id'));
    }, (error) => isAbort(error) || fill(wants, h('span', 'bad', explain(error))));
  }
  return h('tr', {},
    h('td', 'wraps', h('span', 'strong', name),
      !binary.keep && h('span', { class: 'chip', title: 'It goes when the cache is full' }, 'cache'),
      h('div', 'muted small', KINDS[binary.kind] ?? binary.kind)),
    h('td', { class: 'muted', title: binary.build_id ?? binary.digest },
      h('code', {}, binary.build_id ? shortId(binary.build_id) : 'none')),
    h('td', 'number muted', bytes(binary.size)), has, wants,
    h('td', 'actions', deleteButton(name, () => remove(`binaries/${binary.digest}`).then(refresh))));
}

/**
 * @param {HTMLElement} area
 * @param {AbortSignal} signal
 */
async function listBinaries(area, signal) {
  const rows = h('tbody');
  let after = '';
  const more = h('button', { click: () => addPage().catch(report) }, 'Show more');
  async function addPage() {
    more.disabled = true;
    /** @type {{binaries: Binary[], next: string | null}} */
    const page = await get('binaries', signal, { limit: PAGE_SIZE, after })
      .finally(() => { more.disabled = false; });
    page.binaries.sort((a, b) => a.name.localeCompare(b.name));
    rows.append(...page.binaries.map((binary) => binaryRow(binary, signal)));
    after = page.next ?? '';
    more.hidden = !after;
  }
  await addPage();
  fill(area, rows.childElementCount
    ? table(['Name', 'Build-id', 'Size#', 'Has', 'Lacks', ''], rows)
    : h('div', 'card', emptyState('upload', 'No binaries yet',
      h('p', {}, 'Drop programs, libraries or debug files here, or run ',
        h('code', {}, 'tracesymc upload FILE'), '.'))), more);
}

/** @param {import('./main.js').Scene} scene */
export async function showBinaries({ main, status, signal }) {
  const progress = h('div');
  const list = h('section');
  /** @param {File[]} files */
  const take = (files) => uploadFiles(files, progress, signal, true, true)
    .then(({ allStored }) => allStored ? refresh() : listBinaries(list, signal)).catch(report);
  await listBinaries(list, signal);
  document.title = 'Binaries · tracesym';
  fill(main, acceptDrops(h('div', 'page',
    h('header', 'row spread',
      h('div', {}, h('h1', {}, 'Binaries'),
        h('p', 'lead', `${counted(status.binaries, 'file')}. A debug file adds to its program, in any order.`,
          status.space === 'shared' && ' What you upload here, every user of this service can read.')),
      fileButton('Upload binaries', take, 'primary')),
    progress, list), take));
}
