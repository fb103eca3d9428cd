// The builds: what one caller has uploaded with one set of labels.

import { patch } from './api.js';
import { deleteButton } from './deletion.js';
import { fill, h } from './dom.js';
import { bytes, counted } from './format.js';
import { labelChips, linkToSearch, listing, pairsOf, SINCE, uploadCell } from './listing.js';
import { emptyState, report } from './states.js';

/** @param {ListedBuild} build The options that select it and no other. */
const selectorOf = ({ labels, owner, space }) => [
  ...pairsOf(labels).map((pair) => ['label', pair]), ['exact', 'true'], ['owner', owner], ['space', space],
];

/** @param {ListedBuild} build */
function exemption(build) {
  const mayChange = build.can.includes(build.exempt ? 'unexempt' : 'exempt');
  if (!mayChange) return build.exempt && h('span', 'chip good', 'exempt');
  /** @type {HTMLInputElement} */
  const box = h('input', {
    type: 'checkbox', checked: build.exempt,
    change: () => patch(`builds?${new URLSearchParams([...selectorOf(build), ['exempt', String(box.checked)]])}`)
      .catch((error) => {
        box.checked = !box.checked;
        report(error);
      }),
  });
  return h('label', { class: 'choice', title: 'Keep it however old it gets' }, box, 'Exempt');
}

/** @param {ListedBuild} build */
function buildRow(build) {
  const pairs = pairsOf(build.labels);
  return h('tr', {},
    h('td', 'wraps', labelChips(build.labels, 'builds')),
    h('td', {}, counted(build.files, 'file'), h('div', 'small',
      h('a', { href: linkToSearch('binaries', pairs) }, 'Binaries'), ' · ',
      h('a', { href: linkToSearch('', pairs) }, 'Traces'))),
    h('td', 'number muted', bytes(build.bytes)), uploadCell(build), h('td', {}, exemption(build)),
    h('td', 'actions', build.can.includes('delete') && deleteButton(pairs.join(' '),
      'Traces and crashes of this build will lose their names.', 'builds', selectorOf(build))));
}

/** @param {import('./main.js').Scene} scene */
export async function showBuilds({ main, signal }) {
  const list = await listing({
    path: 'builds', hint: 'KEY=VALUE or owner:NAME', filters: [SINCE], row: buildRow,
    headings: ['Labels', 'Files', 'Size#', 'Uploaded', 'Retention', ''],
    refusal: (query) => (query.has('name') || query.has('id')) &&
      'A build is found by a label, as in version=1.2, or by owner:NAME. Search under Binaries for a name or an id.',
    blank: () => h('div', 'card', emptyState('upload', 'No builds yet',
      h('p', {}, 'Files become a build when they are uploaded with labels:'),
      h('code', {}, 'tracesymc upload --label version=1.2 DIR'))),
  }, signal);
  document.title = 'Builds · tracesym';
  fill(main, h('div', 'page',
    h('header', {}, h('h1', {}, 'Builds'),
      h('p', 'lead', 'Uploads with labels, the newest first. A file stays for as long as any build holds it.')),
    list));
}
