// What becomes of dropped files and pasted logs: they are stored, matched, and then shown.

import { get, patch } from './api.js';
import { bindingsIn, matchBinaries, queryOf, soleOf } from './bindings.js';
import { h } from './dom.js';
import { currentRoute, go, linkTo, refresh, replace } from './route.js';
import { stray, supply } from './supply.js';
import { runBatch } from './tray.js';
import { standsAlone, storeFiles } from './uploads.js';

const MAX_TITLE_LENGTH = 60;

/** @typedef {import('./route.js').Route} Route */
/** @typedef {import('./bindings.js').Bindable} Bindable */

/** @param {Bindable} subject */
const routeOf = ({ id, bindings }) => ({ path: ['trace', id], query: queryOf(bindings) });

/**
 * A user who has gone elsewhere meanwhile stays there, and gets a link.
 * @param {Route} route
 * @param {boolean} isAwaited
 */
function leadTo(route, isAwaited) {
  if (isAwaited) go(route);
  return { isSeen: isAwaited, link: h('a', { class: 'button', href: linkTo(route) }, 'Open') };
}

/** @param {Trace} trace */
const isCrash = (trace) => trace.formats.some(({ route }) => route === 'crashes');

/** @param {Bindable[]} subjects Where to see all of them. */
function routeOfAll(subjects) {
  if (subjects.length === 1) return routeOf(subjects[0]);
  return subjects.every(({ trace }) => isCrash(trace))
    ? { path: ['crashes'], query: new URLSearchParams(subjects.map(({ id }) => ['trace', id])) }
    : { path: [], query: new URLSearchParams({ keep: 'any' }) };
}

/**
 * @param {File[]} files Traces and binaries.
 * @param {Binary[]} earlier The binaries of earlier drops, which still serve. Gets the new ones.
 * @param {AbortSignal} view
 * @param {(subjects: Bindable[]) => Route} [destination]
 */
export const openFiles = (files, earlier, view, destination = routeOfAll) => runBatch(files, async (lines, signal) => {
  const { traces, binaries } = await storeFiles(lines, signal);
  earlier.push(...binaries.values());
  /** @type {Bindable[]} */
  const subjects = [];
  const errors = [];
  for (const [line, trace] of traces) {
    const subject = { id: trace.trace_id, trace, modules: trace.modules, bindings: new Map() };
    subjects.push(subject);
    errors.push(await supply(subject, earlier, signal));
    line.end('check', trace.kind_title);
  }
  for (const [line, binary] of binaries) {
    if (errors.length && errors.every((each) => each.has(binary))) line.fail(errors[0].get(binary));
    else line.end('check', errors.length ? 'In use' : 'Stored for the trace that you drop next');
  }
  return subjects.length ? leadTo(destination(subjects), !view.aborted) : { isSeen: false };
});

/** @param {string} text Of a log: the line that says what happened, or else the first. */
function titleOf(text) {
  const line = /^.*(error|signal|panic|abort|segv|segfault).*$/im.exec(text) ?? /\S.*/.exec(text);
  const words = (line?.[0] ?? '').replace(/^=+\d+=+/, '').replace(/[\s\p{C}]+/gu, ' ').trim();
  return [...words].slice(0, MAX_TITLE_LENGTH).join('');
}

/**
 * The same text may be stored already, under a name and a title that it is to keep.
 * @param {string} text
 * @param {Binary[]} earlier
 * @param {AbortSignal} view
 * @param {() => void} onStored
 */
export const openPaste = (text, earlier, view, onStored) => runBatch([new File([text], '')], async ([line], signal) => {
  const [sent] = (await storeFiles([line], signal)).traces.values();
  if (!sent) return { isSeen: false };
  onStored();
  const path = `traces/${sent.trace_id}`;
  /** @type {Trace} */
  let trace = await get(path, signal);
  if (!trace.name && !trace.title && trace.can.includes('edit')) {
    trace = await patch(path, { title: titleOf(text) }, signal);
  }
  const subject = { id: trace.trace_id, trace, modules: trace.modules, bindings: new Map() };
  await supply(subject, earlier, signal);
  line.end('check', trace.kind_title);
  return leadTo(routeOf(subject), !view.aborted);
});

/** @param {Bindable} subject Is shown anew with its binaries, if the user is still at it. */
export function showBound(subject) {
  const { path, query } = currentRoute();
  if (path[1] !== subject.id) return leadTo(routeOf(subject), false);
  replace({ path, query: queryOf(subject.bindings, query) });
  return { isSeen: true };
}

/**
 * @param {File[]} files Binaries for a trace.
 * @param {Bindable} subject
 * @param {TraceModule} [module] The one that they were dropped on.
 */
export const supplyFiles = (files, subject, module) => runBatch(files, async (lines, signal) => {
  const { binaries } = await storeFiles(lines, signal, { onlyBinaries: true });
  const errors = await supply(subject, [...binaries.values()], signal, module);
  for (const [line, binary] of binaries) {
    if (errors.has(binary)) line.fail(errors.get(binary));
    else line.end('check', 'In use');
  }
  return errors.size < binaries.size ? showBound(subject) : { isSeen: false };
});

/**
 * @param {File[]} files Binaries for the crashes that are being grouped.
 * @param {TraceModule[]} missing Those without a build-id get their binaries in the address.
 * @param {import('./main.js').Scene} scene
 * @param {TraceModule} [chosen] The one that they were dropped on.
 */
export const supplyCrashes = (files, missing, scene, chosen) => runBatch(files, async (lines, signal) => {
  const { binaries } = await storeFiles(lines, signal, { onlyBinaries: true });
  const modules = missing.filter((module) => !chosen || module === chosen || module.build_id);
  const matches = matchBinaries(modules, [...binaries.values()]);
  if (chosen && !chosen.build_id) matches[modules.indexOf(chosen)] ??= soleOf([...binaries.values()]);
  const bindings = bindingsIn(scene.route.query);
  matches.forEach((binary, i) => binary && !modules[i].build_id && bindings.set(modules[i].name, binary.digest));
  for (const [line, binary] of binaries) {
    const isUsed = !standsAlone(binary) || matches.some((match) => match?.build_id === binary.build_id);
    if (isUsed) line.end('check', 'In use');
    else line.fail(stray(binary, chosen));
  }
  return leadTo({ path: ['crashes'], query: queryOf(bindings, scene.route.query) }, !scene.signal.aborted);
});

/**
 * @param {File[]} files Binaries for no trace in particular.
 * @param {AbortSignal} view Is shown anew afterwards.
 */
export const addBinaries = (files, view) => runBatch(files, async (lines, signal) => {
  const { binaries } = await storeFiles(lines, signal, { onlyBinaries: true, mayPublish: true });
  for (const [line, { conflict }] of binaries) {
    if (conflict) line.end('alert', 'It is stored, but other code has its build-id, and answers for that.');
    else line.end('check', 'Stored');
  }
  const isSeen = !view.aborted;
  if (isSeen) refresh();
  return { isSeen };
});

/**
 * @param {File[]} files One binary, perhaps with its debug file.
 * @param {AbortSignal} view
 * @param {(binary: Binary) => unknown} use Called if the user is still at the view.
 */
export const addOneBinary = (files, view, use) => runBatch(files, async (lines, signal) => {
  const { binaries } = await storeFiles(lines, signal, { onlyBinaries: true });
  const sole = soleOf([...binaries.values()]);
  for (const line of binaries.keys()) {
    if (sole) line.end('check', 'Stored');
    else line.end('alert', 'Choose one program or library, with its debug file if it has one.');
  }
  const isSeen = !view.aborted;
  if (sole && isSeen) use(sole);
  return { isSeen };
});
