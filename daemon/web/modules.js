// A trace's modules: which have a binary, and ways to give one to the others.

import { get, Problem } from './api.js';
import { matchBinaries, soleOf } from './bindings.js';
import { iconButton, showDialog } from './controls.js';
import { h } from './dom.js';
import { acceptDrops, fileButton } from './drop.js';
import { baseName, bytes, count, counted, percent, share, shortId } from './format.js';
import { icon } from './icons.js';
import { report } from './states.js';
import { standsAlone, uploadFiles } from './uploads.js';
import { worded } from './wording.js';

const MAX_IN_BANNER = 3;
/** A profile nearly always has a few samples in some module that nobody has. */
const MIN_SHARE_IN_BANNER = 0.01;
const MAX_STORED_CHOICES = '1000';

/** The traces whose banner the user has closed. */
const dismissed = new Set();

/** @typedef {import('./subject.js').Subject} Subject */

/** @type {Record<string, string>} */
const STATUSES = {
  ok: 'Resolved', missing: 'No binary', invalid: 'Unusable binary', unavailable: 'Try again later',
  mismatch: 'Another build',
};

/** @param {TraceModule} module */
const lacksBinary = ({ status, total }) => status !== undefined && status !== 'ok' && total !== '0';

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
 * @param {Subject} subject
 * @param {File[]} files
 * @param {HTMLElement} progress
 * @param {TraceModule} [module] The one that they were meant for.
 */
async function supply(subject, files, progress, module) {
  const { binaries, allStored } = await uploadFiles(files, progress, subject.signal, true);
  if (!allStored) return;
  const matches = matchBinaries(subject.trace.modules, binaries);
  const sole = soleOf(binaries);
  if (module && sole && !module.build_id && ![...matches.values()].includes(sole.digest)) {
    matches.set(module.name, sole.digest);
  }
  if (sole?.kind === 'program' && !matches.size) {
    throw new Problem({
      code: 'mismatch',
      detail: module?.build_id
        ? `${sole.name} has the build-id ${sole.build_id ?? 'none'}, ` +
          `but ${module.name} was traced with ${module.build_id}`
        : `${sole.name} matches no module by build-id or name; drop it on the module that it is for`,
    });
  }
  for (const [name, digest] of matches) {
    // A debug file adds to the program that is bound already.
    const isDebugFile = binaries.some((binary) => binary.digest === digest && binary.kind === 'debug');
    if (!isDebugFile || !subject.bindings.has(name)) subject.bindings.set(name, digest);
  }
  subject.change();
}

/**
 * The user picks: a module's name never selects a stored binary.
 * @param {Subject} subject
 * @param {TraceModule} module
 */
async function chooseStored(subject, module) {
  /** @type {{binaries: Binary[], next: string | null}} */
  const { binaries, next } = await get('binaries', subject.signal, { limit: MAX_STORED_CHOICES });
  /** @param {Binary} binary */
  const rank = (binary) => Number(binary.name !== baseName(module.name));
  const choices = binaries.filter(standsAlone).sort((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name));
  const id = h('input', {
    'aria-label': 'Build-id or digest', placeholder: 'Build-id or digest', required: true,
    pattern: String.raw`(sha256-)?([0-9a-fA-F]{2})+`,
  });
  /** @param {string} chosen */
  function bind(chosen) {
    subject.bindings.set(module.name, chosen);
    subject.change();
  }
  showDialog(`A stored binary for ${baseName(module.name)}`,
    h('p', 'muted', 'The trace does not say which build it was. Choose the one that ran.'),
    h('div', 'options', ...choices.map((binary) => h('button', { click: () => bind(binary.digest) },
      h('span', 'strong', binary.name || 'Unnamed'),
      h('span', 'muted', `${shortId(binary.build_id ?? binary.digest)} · ${bytes(binary.size)}`)))),
    !choices.length && h('p', 'blank', 'None is stored.'),
    next && h('p', 'muted', `These are the first ${count(MAX_STORED_CHOICES)}.`),
    h('form', {
      class: 'row grows', submit: (/** @type {Event} */ event) => { event.preventDefault(); bind(id.value); },
    }, id, h('button', {}, 'Use')));
}

/**
 * @param {Subject} subject
 * @param {TraceModule} module
 * @param {HTMLElement} progress
 */
function moduleRow(subject, module, progress) {
  /** @param {File[]} files */
  const take = (files) => supply(subject, files, progress, module).catch(report);
  const traced = subject.trace.modules.some(({ name, build_id: buildId }) => name === module.name && buildId);
  const id = module.build_id ?? subject.bindings.get(module.name);
  return acceptDrops(h('li', 'module',
    h('div', 'about', h('span', 'strong', module.name),
      h('code', 'muted', id ? `${id.startsWith('sha256-') ? '' : 'build-id '}${id}` : 'no build-id in the trace')),
    module.total && h('span', 'muted', module.total === '0' ? 'no sample'
      : `${percent(share(module.self ?? 0, subject.total))} self, ` +
        `${percent(share(module.total, subject.total))} total`),
    module.status && h('span', `chip ${module.status === 'ok' ? 'good' : 'warn'}`,
      STATUSES[module.status] ?? module.status),
    isUnverified(module) && unverifiedChip(),
    !traced && h('button', { click: () => chooseStored(subject, module).catch(report) }, 'Use stored'),
    fileButton('Choose file', take)), take);
}

/**
 * @param {Subject} subject
 * @param {Findings} findings
 */
function showModules(subject, { modules, warnings, unresolved }) {
  const progress = h('div');
  const sorted = [...modules].sort((a, b) => Number(lacksBinary(b)) - Number(lacksBinary(a)) || heaviestFirst(a, b));
  showDialog('Modules',
    h('p', 'muted', 'Drop a binary or its debug file on a module.',
      unresolved > 0 && ` ${counted(unresolved, 'distinct address has', 'distinct addresses have')} no name.`),
    h('ul', 'modules', ...sorted.map((module) => moduleRow(subject, module, progress))), progress,
    warnings.length > 0 && h('h2', {}, 'Warnings'),
    h('ul', 'warnings', ...warnings.map((text) => h('li', {}, icon('alert'), worded(text)))),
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
  const missing = findings.modules.filter(lacksBinary).sort(heaviestFirst)
    .filter(({ total }) => !total || share(total, subject.total) >= MIN_SHARE_IN_BANNER);
  if (!missing.length || dismissed.has(subject.trace.trace_id)) return undefined;
  const progress = h('div');
  /** @param {File[]} files */
  const take = (files) => supply(subject, files, progress, missing.length === 1 ? missing[0] : undefined).catch(report);
  const command = missing.every((module) => module.build_id)
    ? 'tracesymc upload FILE' : `tracesymc open --module ${baseName(missing[0].name)}=FILE TRACE`;
  function dismiss() {
    dismissed.add(subject.trace.trace_id);
    banner.remove();
  }
  const banner = h('section', { class: 'missing', 'aria-label': 'Missing binaries' },
    h('div', 'row', icon('alert'), h('p', {},
      h('b', {}, `${counted(missing.length, 'binary is', 'binaries are')} missing.`),
      ' Drop the traced build or its debug file here, or run ', h('code', {}, command), '.'),
    iconButton('cross', 'Go on without them', dismiss)),
    h('ul', 'modules', ...missing.slice(0, MAX_IN_BANNER).map((module) => moduleRow(subject, module, progress))),
    missing.length > MAX_IN_BANNER && h('button', {
      class: 'quiet', click: () => showModules(subject, findings),
    }, `Show all ${count(missing.length)}`),
    progress);
  return acceptDrops(banner, take);
}
