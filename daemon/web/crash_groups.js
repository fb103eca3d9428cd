// Which of the logs, cores and minidumps in the address are the same crash.

import { post } from './api.js';
import { backtrace, foldingCard, frameRow } from './backtrace.js';
import { bindingsIn, queryOf } from './bindings.js';
import { choice } from './controls.js';
import { fill, h, styled } from './dom.js';
import { acceptDrops, fileButton } from './drop.js';
import { count, counted, share, shortId } from './format.js';
import { icon } from './icons.js';
import { supplyCrashes } from './intake.js';
import { functionName } from './names.js';
import { currentRoute, go, linkTo } from './route.js';
import { emptyState, loadingState } from './states.js';
import { warningList } from './view_parts.js';
import { worded } from './wording.js';

const DEPTHS = ['1', '2', '3', '5', '8'];
const DEFAULT_DEPTH = '3';
const MAX_EXAMPLES = 100;

/** @param {CrashFiles} files */
const fileLinks = ({ examples, trace_ids: ids, count: crashes, inputs = crashes }) => h('p', 'files',
  ...ids.map((id, i) =>
    h('a', { href: linkTo({ path: ['trace', id], query: queryOf(bindingsIn(currentRoute().query)) }) },
      examples[i] || shortId(id))),
  inputs > ids.length && h('span', 'muted', `and ${count(inputs - ids.length)} more`));

/**
 * @param {CrashGroup} group
 * @param {number} total
 * @param {boolean} isOpen
 */
const groupCard = (group, total, isOpen) => foldingCard([
  h('span', 'tally', h('b', {}, count(group.count)), styled(h('span', 'meter'), { share: share(group.count, total) })),
  h('span', 'called', functionName((group.is_named && group.frames[0]?.function) || group.signature)),
  !group.is_named && h('span', 'chip warn', 'names are missing'),
  group.builds > 1 && h('span', 'chip', counted(group.builds, 'build')),
  group.cause && h('span', 'chip bad', group.cause),
], () => [
  backtrace([...group.runtime_frames.map((frame) => frameRow('', frame, { style: 'muted', notes: ['runtime'] })),
    ...group.frames.map((frame, i) => frameRow(`#${i}`, frame))]),
  fileLinks(group),
], isOpen);

/**
 * @param {Crashes} crashes
 * @param {(module?: TraceModule) => (files: File[]) => unknown} takerFor
 */
const missingBanner = ({ missing_modules: modules }, takerFor) => modules.length > 0 &&
  h('section', { class: 'missing', 'aria-label': 'Missing binaries' },
    h('div', 'row', icon('alert'), h('p', {},
      h('b', {}, `${counted(modules.length, 'binary is', 'binaries are')} missing,`),
      ' so one crash may be in several groups. Drop the builds that crashed here.')),
    h('ul', 'modules', ...modules.map((module) => acceptDrops(h('li', 'module',
      h('div', 'about', h('span', 'strong', module.name),
        h('code', 'muted', module.build_id ? `build-id ${module.build_id}` : 'no build-id')),
      fileButton('Choose file', takerFor(module))), takerFor(module)))));

/** @param {Crashes} crashes */
const leftOut = ({ without_crash: calm, unreadable }) => [
  calm.count > 0 && foldingCard([h('span', 'muted', `${counted(calm.count, 'file has', 'files have')} no crash`)],
    () => [fileLinks(calm)], false),
  unreadable.count > 0 && foldingCard([h('span', 'warn', `${counted(unreadable.count, 'file')} cannot be read`)],
    () => unreadable.errors.map((error, i) => h('p', {}, h('b', {}, unreadable.examples[i]), ' ', worded(error))),
    true),
];

/** @param {import('./main.js').Scene} scene */
export async function showCrashGroups(scene) {
  const { main, route, signal } = scene;
  const traces = route.query.getAll('trace');
  const depth = route.query.get('depth') ?? DEFAULT_DEPTH;
  document.title = 'Crashes · tracesym';
  if (!traces.length) {
    return fill(main, emptyState('search', 'No crashes are chosen',
      h('a', { class: 'button', href: '#/' }, 'Choose or drop some')));
  }
  fill(main, loadingState(`Grouping ${counted(traces.length, 'file')}`));
  const modules = Object.fromEntries(bindingsIn(route.query));
  /** @type {Crashes} */
  const crashes = await post('crashes', { traces, modules, depth, examples: MAX_EXAMPLES }, signal);
  /** @param {TraceModule} [module] */
  const takerFor = (module) => (/** @type {File[]} */ files) =>
    supplyCrashes(files, crashes.missing_modules, scene, module);
  fill(main, acceptDrops(h('div', 'page groups',
    h('header', 'row loose spread',
      h('div', {}, h('h1', {}, 'Crashes'), h('p', 'lead', `${counted(crashes.crashes, 'crash', 'crashes')} in ` +
        `${counted(crashes.groups.length, 'group')}, from ${counted(crashes.inputs, 'file')}`)),
      choice('Frames that must agree', DEPTHS.map((each) => [each, each]), depth, (chosen) => {
        route.query.set('depth', chosen);
        go(route);
      })),
    missingBanner(crashes, takerFor),
    h('section', {}, ...crashes.groups.map((group, i) => groupCard(group, crashes.crashes, !i)), ...leftOut(crashes),
      crashes.warnings.length > 0 && foldingCard([h('span', 'muted', counted(crashes.warnings.length, 'warning'))],
        () => [warningList(crashes.warnings)], false))), takerFor()));
}
