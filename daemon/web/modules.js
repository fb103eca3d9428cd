// A trace's modules: which have a binary, and ways to give one to the others.

import { get } from './api.js';
import { bind } from './bindings.js';
import { iconButton, searchBox, showDialog } from './controls.js';
import { fill, h } from './dom.js';
import { acceptDrops, fileButton } from './drop.js';
import { ago, baseName, bytes, count, counted, isNamedById, listed, percent, share, shortId } from './format.js';
import { icon } from './icons.js';
import { showBound, supplyFiles } from './intake.js';
import { filtersOf, pairsOf } from './listing.js';
import { report } from './states.js';
import { standsAlone } from './uploads.js';
import { warningList } from './view_parts.js';

const MAX_IN_BANNER = 3;
/** A profile nearly always has a few samples in some module that nobody has. */
const MIN_SHARE_IN_BANNER = 0.01;
const MAX_STORED_CHOICES = '20';

/** The traces whose banner the user has closed. */
const dismissed = new Set();

/** @typedef {import('./subject.js').Subject} Subject */

/** @type {Record<string, string>} */
const STATUSES = {
  missing: 'No binary', invalid: 'Unusable binary', unavailable: 'Try again later', mismatch: 'Another build',
};

/** @param {TraceModule} module */
const lacksBinary = ({ status, total }) => status !== undefined && status !== 'ok' && total !== '0';

/** @param {TraceModule} module Whether a debug file, or a part of one, would add to its binary. */
const lacksDebugFile = ({ status, wants, total }) => status === 'ok' && wants !== undefined && total !== '0';

/**
 * @param {TraceModule} a
 * @param {TraceModule} b
 */
const heaviestFirst = (a, b) =>
  Number(b.self ?? 0) - Number(a.self ?? 0) || Number(b.total ?? 0) - Number(a.total ?? 0);

/** @param {TraceModule} module */
const isUnverified = ({ verification }) => verification === 'unverified';

const unverifiedChip = () => h('span', {
  class: 'chip warn', title: 'The trace cannot tell builds apart. The names are right only if this build ran.',
}, 'unverified');

/**
 * The progress of the files is shown outside any dialog.
 * @param {Subject} subject
 * @param {TraceModule} [module]
 */
const taker = (subject, module) => (/** @type {File[]} */ files) => {
  document.querySelector('dialog')?.close();
  return supplyFiles(files, subject, module);
};

/**
 * The user picks: a module's name never selects a stored binary.
 * @param {Subject} subject
 * @param {TraceModule} module
 */
function chooseStored(subject, module) {
  const choices = h('div', 'options');
  let requests = 0;

  /** @param {Binary & Stored} binary */
  const choiceOf = (binary) => h('button', {
    click: () => bind(subject, { name: module.name, build_id: null }, binary, subject.signal)
      .then(() => showBound(subject), report),
  }, h('span', 'strong', binary.name || 'Unnamed'), h('span', 'muted', [
    shortId(binary.build_id ?? binary.digest), bytes(binary.size), ago(binary.uploaded_at),
    ...pairsOf(binary.builds[0]?.labels ?? {})].join(' · ')));

  /** @param {string} search */
  async function list(search) {
    const request = ++requests;
    /** @type {{binaries: (Binary & Stored)[], next: string | null} | undefined} */
    const page = await get('binaries', subject.signal,
      [...filtersOf(search), ['keep', 'any'], ['sort', 'time'], ['limit', MAX_STORED_CHOICES]]).catch(report);
    if (!page || request !== requests) return;
    const binaries = page.binaries.filter(standsAlone);
    fill(choices, ...binaries.map(choiceOf), !binaries.length && h('p', 'blank', 'None matches.'),
      page.next && h('p', 'muted', 'These are the newest. Search to find others.'));
  }

  // An XRay log does not say what its program is called.
  const search = module.name.includes('/') ? baseName(module.name) : '';
  showDialog(`A stored binary for ${baseName(module.name)}`,
    h('p', 'muted', 'The trace does not say which build it was. Choose the one that ran.'),
    searchBox('Name, id or KEY=VALUE', list, subject.signal, search), choices);
  list(search);
}

/** @param {TraceModule} module */
function statusChip({ status, wants }) {
  if (status !== 'ok') return status && h('span', 'chip warn', STATUSES[status] ?? status);
  if (!wants) return h('span', 'chip good', 'Resolved');
  const more = wants.count > 1 ? ` and ${count(wants.count - 1)} more` : '';
  return h('span', { class: 'chip warn', title: wants.name },
    h('span', {}, isNamedById(wants.name) ? 'Needs its debug file' : `Needs ${baseName(wants.name)}${more}`));
}

/**
 * @param {Subject} subject
 * @param {TraceModule} module
 */
function moduleRow(subject, module) {
  const take = taker(subject, module);
  const traced = subject.trace.modules.some(({ name, build_id: buildId }) => name === module.name && buildId);
  return acceptDrops(h('li', 'module',
    h('div', 'about', h('span', 'strong', module.name),
      h('code', 'muted', module.build_id ? `build-id ${module.build_id}` : 'no build-id')),
    module.total && subject.total !== '0' && h('span', 'muted', module.total === '0' ? 'no sample'
      : `${percent(share(module.self ?? 0, subject.total))} self, ` +
        `${percent(share(module.total, subject.total))} total`),
    statusChip(module), isUnverified(module) && unverifiedChip(),
    !traced && h('button', { click: () => chooseStored(subject, module) }, 'Use stored'),
    fileButton('Choose file', take)), take);
}

/**
 * @param {Subject} subject
 * @param {Findings} findings
 */
function showModules(subject, { modules, warnings, unresolved }) {
  const sorted = [...modules].sort((a, b) => Number(lacksBinary(b)) - Number(lacksBinary(a)) ||
    Number(lacksDebugFile(b)) - Number(lacksDebugFile(a)) || heaviestFirst(a, b));
  showDialog('Modules',
    h('p', 'muted', 'Drop a binary or its debug file on a module.',
      unresolved > 0 && ` ${counted(unresolved, 'distinct address has', 'distinct addresses have')} no name.`),
    h('ul', 'modules', ...sorted.map((module) => moduleRow(subject, module))),
    warnings.length > 0 && h('h2', {}, 'Warnings'), warningList(warnings),
  ).classList.add('wide');
}

/**
 * @param {Subject} subject
 * @param {Findings} findings
 */
export const findingsButton = (subject, findings) =>
  h('button', { click: () => showModules(subject, findings) }, 'Modules',
    h('span', 'muted', count(findings.modules.length)),
    findings.modules.some(isUnverified) && unverifiedChip(),
    findings.warnings.length > 0 && h('span', 'chip warn', counted(findings.warnings.length, 'warning')));

/**
 * @param {Subject} subject
 * @param {Findings} findings
 * @returns {HTMLElement | undefined} A banner, if there are any.
 */
export function missingModules(subject, findings) {
  /** @param {(module: TraceModule) => boolean} lacks */
  const lacking = (lacks) => findings.modules.filter(lacks).sort(heaviestFirst)
    .filter(({ total }) => !total || subject.total === '0' || share(total, subject.total) >= MIN_SHARE_IN_BANNER);
  const [unbound, stripped] = [lacking(lacksBinary), lacking(lacksDebugFile)];
  const missing = [...unbound, ...stripped];
  if (!missing.length || dismissed.has(subject.trace.trace_id)) return undefined;
  // Nearly every profile has some stripped libraries, which must not push its view away.
  const rows = unbound.length ? unbound : stripped.filter(({ name }) => !/\.so(\.|$)/.test(name));
  const shown = rows.slice(0, MAX_IN_BANNER);
  const [headline, advice] = unbound.length
    ? [`${counted(unbound.length, 'binary is', 'binaries are')} missing.`,
      'Drop the traced build or its debug file here.']
    : [`${counted(stripped.length, 'debug file is', 'debug files are')} missing,`,
      `so ${listed(stripped.map(({ name }) => baseName(name)), 2)} may lack names and lines.`];
  function dismiss() {
    dismissed.add(subject.trace.trace_id);
    banner.remove();
  }
  const banner = h('section', { class: 'missing', 'aria-label': 'Missing binaries' },
    h('div', 'row', icon('alert'), h('p', {}, h('b', {}, headline), ' ', advice),
      missing.length > shown.length && h('button', { class: 'quiet', click: () => showModules(subject, findings) },
        shown.length ? `Show all ${count(missing.length)}` : 'Supply'),
      iconButton('cross', 'Go on without them', dismiss)),
    shown.length > 0 && h('ul', 'modules', ...shown.map((module) => moduleRow(subject, module))));
  return acceptDrops(banner, taker(subject, missing.length === 1 ? missing[0] : undefined));
}
