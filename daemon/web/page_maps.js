// The pages of code that a trace touches as its binary is linked, and under its orderfile.

import { get, post, Problem } from './api.js';
import { choice, tile, withTooltips } from './controls.js';
import { fill, h, styled } from './dom.js';
import { formatButtons } from './downloads.js';
import { fileButton } from './drop.js';
import { baseName, bytes, count, counted, shortId } from './format.js';
import { shortName } from './names.js';
import { isAmbiguous, moduleButtons, orderableModules, ordering } from './ordering.js';
import { addOneBinary } from './intake.js';
import { emptyState, loadingState } from './states.js';
import { failureIn, warningList } from './view_parts.js';

const MAX_CELLS = 1500;
const TOOLTIP_NAME_LENGTH = 200;

/** @type {[string, string][]} */
const PAGE_SIZES = [['4K', '4 KiB'], ['16K', '16 KiB'], ['64K', '64 KiB']];

/** @typedef {import('./subject.js').Subject} Subject */

/**
 * @param {string} title
 * @param {string} remark
 * @param {PageMap} map
 * @param {PageMaps} maps
 */
function drawMap(title, remark, map, maps) {
  const cellBytes = maps.pages_per_cell * maps.page_size;
  const cells = Array.from({ length: maps.cell_count }, () => h('i'));
  /** @type {Map<HTMLElement, PageMap['cells'][number]>} */
  const touched = new Map();
  for (const cell of map.cells) {
    styled(cells[cell.cell], { use: Math.min(1, cell.bytes / cellBytes) }).className = 'touched';
    touched.set(cells[cell.cell], cell);
  }
  const label = `${count(map.pages)} of ${counted(maps.code_pages, 'page')}`;
  const grid = styled(h('div', { class: 'page-map', role: 'img', 'aria-label': `${title}: ${label} touched` },
    ...cells), { columns: Math.max(16, Math.ceil(Math.sqrt(maps.cell_count * 2.6))) });
  withTooltips(grid, (target) => {
    const cell = touched.get(target);
    return cell && [
      h('code', 'strong', `0x${(BigInt(maps.start) + BigInt(cell.cell) * BigInt(cellBytes)).toString(16)}`),
      h('span', {}, `${counted(cell.functions, 'function')} that ran, ${bytes(cell.bytes)} of ${bytes(cellBytes)}`),
      h('code', 'muted', shortName(cell.largest, TOOLTIP_NAME_LENGTH))];
  });
  return h('figure', 'card', h('figcaption', 'row spread',
    h('span', {}, h('b', {}, title), h('span', 'muted', ` ${remark}`)), h('span', 'muted', label)), grid);
}

/** @param {PageMaps} maps */
function results(maps) {
  const { before, after, page_size: pageSize } = maps;
  const saved = before.pages - after.pages;
  return [
    h('div', 'tiles',
      tile('Functions that ran', count(maps.functions),
        h('div', 'muted', `of ${count(maps.code_functions)}, ${bytes(maps.bytes)}`)),
      tile('Pages before', count(before.pages), h('div', 'muted', `${bytes(before.pages * pageSize)} to load`)),
      tile('Pages after', count(after.pages), h('div', 'muted', `${bytes(after.pages * pageSize)} to load`)),
      saved > 0
        ? tile('Saving', `${Math.round(100 * saved / before.pages)}%`,
          h('div', 'good', `${counted(saved, 'page')} fewer`))
        : tile('Saving', 'None', h('div', 'muted', 'The functions lie together already'))),
    h('div', 'maps', drawMap('Before', 'as it is linked', before, maps), drawMap('After', 'predicted', after, maps)),
    h('p', 'row legend muted small',
      h('i'), 'Untouched', styled(h('i', 'touched'), { use: 0 }), 'Touched, little of it ran',
      styled(h('i', 'touched'), { use: 1 }), 'All of it ran',
      h('span', {}, `A square is ${counted(maps.pages_per_cell, 'page')} of ${bytes(pageSize)}.`)),
  ];
}

/** @param {Subject} subject */
function targetControl(subject) {
  if (subject.query.has('target')) {
    return h('button', { click: () => subject.change({ target: undefined }) }, 'Use the traced build');
  }
  return fileButton('Choose the release build',
    (files) => addOneBinary(files, subject.signal, ({ digest }) => subject.change({ target: digest })));
}

/**
 * @param {Subject} subject
 * @param {PageMaps} maps
 */
async function subjectLine(subject, { module, binary }) {
  const traced = h('b', { title: module }, baseName(module));
  if (!subject.query.has('target')) {
    return h('p', 'ordered', 'The orderfile is for ', traced, ', the build that was traced.');
  }
  // Whoever may use a file need not be allowed to read its description.
  const name = await get(`binaries/${binary.digest}`, subject.signal).then((file) => file.name, (error) => {
    if (!(error instanceof Problem)) throw error;
  });
  return h('p', 'ordered', 'The orderfile is for the release build ', h('b', {}, name || shortId(binary.digest)),
    binary.build_id && h('span', 'muted', ` (build-id ${shortId(binary.build_id)})`),
    ', from the calls in ', traced, '.');
}

/** @type {import('./trace.js').View} */
export async function showPageMaps(area, subject, summary) {
  const modules = orderableModules(subject);
  if (!modules.length) {
    return fill(area, emptyState('file', 'An orderfile needs the binary', h('p', {}, 'Supply it above.')));
  }
  const options = ordering(subject);
  const picker = h('div');
  const body = h('div', 'sheet', loadingState('Ordering the functions'));
  /** @param {string} [current] */
  const showPicker = (current = '') => fill(picker, choice('Module', [
    ...modules.includes(current) ? [] : /** @type {[string, string][]} */ ([['', 'Choose…']]),
    ...modules.map((name) => /** @type {[string, string]} */ ([name, baseName(name)])),
  ], current, (name) => subject.change({ order_module: name })));
  showPicker(options.order_module);
  fill(area,
    h('div', 'toolbar spread',
      h('div', 'row loose', picker,
        choice('Page size', PAGE_SIZES, options.page_size, (size) => subject.change({ page_size: size }))),
      targetControl(subject)),
    body);
  try {
    /** @type {PageMaps} */
    const maps = await post('orderfile/pages', subject.job({ cells: MAX_CELLS, ...options }), subject.signal);
    showPicker(maps.module);
    fill(body, await subjectLine(subject, maps), ...results(maps),
      warningList(maps.warnings.filter((text) => !summary.warnings.includes(text))),
      h('h3', {}, 'Download the orderfile'), formatButtons(subject, 'orderfile', maps.module));
  } catch (error) {
    if (!isAmbiguous(error)) return failureIn(body, 'No orderfile can be made')(error);
    fill(body, emptyState('file', 'Which module is to be ordered?',
      h('p', {}, 'A linker makes one file at a time, so an orderfile is for one program or library.'),
      moduleButtons(modules, (name) => subject.change({ order_module: name }))));
  }
}
