// Chooses what a trace is weighed by, and which of a profile's samples are shown.

import { post } from './api.js';
import { choice } from './controls.js';
import { h } from './dom.js';
import { percent, share } from './format.js';
import { currentRoute } from './route.js';

/** @typedef {import('./subject.js').Subject} Subject */

/** @type {{key: string, summary: Summary} | undefined} A cut's own summary lacks the other threads. */
let uncut;

/**
 * @param {Subject} subject
 * @param {Summary} summary
 * @returns {Promise<Summary>} That of all the samples of the chosen value.
 */
export async function wholeOf(subject, summary) {
  const { value, ...cut } = subject.cut;
  const key = `${subject.trace.trace_id} ${value}`;
  if (!Object.keys(cut).length) {
    uncut = { key, summary };
  } else if (uncut?.key !== key) {
    const all = { process: undefined, thread: undefined, from: undefined, to: undefined };
    uncut = { key, summary: await post('tree', subject.job({ ...all, limit: 0 }), subject.signal) };
  }
  return uncut.summary;
}

/**
 * @param {Subject} subject
 * @param {'process' | 'thread'} option
 * @param {Task[]} tasks The heaviest first.
 * @param {string} whole
 */
function taskChoice(subject, option, tasks, whole) {
  /** @type {Map<string, {name: string, total: number}>} A thread that was renamed is several tasks. */
  const groups = new Map();
  // A baseline has the same names under other ids.
  const isByName = currentRoute().path[2] === 'diff';
  for (const task of tasks) {
    const [id, name] = option === 'process' ? [task.pid, task.process] : [task.tid, task.name];
    const key = isByName ? name : String(id);
    const group = groups.get(key) ?? { name: isByName ? name : `${name} ${id}`, total: 0 };
    groups.set(key, group);
    group.total += Number(task.total);
  }
  const current = subject.cut[option] ?? '';
  if (groups.size < 2 && !current) return undefined;
  /** @type {[string, string][]} */
  const options = [...groups].sort(([, a], [, b]) => b.total - a.total)
    .map(([id, { name, total }]) => [id, `${name} · ${percent(share(total, whole))}`]);
  if (current && !groups.has(current)) options.unshift([current, current]);
  return choice(option === 'process' ? 'Process' : 'Thread', [['', 'All'], ...options], current,
    (id) => subject.change({ thread: undefined, [option]: id }));
}

/**
 * @param {Subject} subject
 * @param {'from' | 'to'} option
 * @param {string} label
 * @param {number} seconds Where the profile begins or ends.
 */
function timeField(subject, option, label, seconds) {
  /** @type {HTMLInputElement} */
  const input = h('input', {
    id: `cut-${option}`, class: 'time', value: subject.cut[option], placeholder: `${Number(seconds.toFixed(2))}s`,
    title: 'Since the first sample, such as 1.5s or 200ms',
    change: () => subject.change({ [option]: input.value.replaceAll(' ', '') }),
  });
  return h('label', 'choice', label, input);
}

/**
 * @param {Subject} subject
 * @param {Summary} [whole] Of wholeOf(), once it is known.
 */
export function cutControls(subject, whole) {
  const { values, profile, views } = subject.trace;
  const { value, process } = subject.cut;
  const [tasks, total] = [whole?.tasks ?? [], whole?.node.total ?? '0'];
  const ownTasks = tasks.filter((task) => !process || [String(task.pid), task.process].includes(process));
  return [
    values.length > 1 && !views.includes('latencies') &&
      choice('Value', values.map(({ name }) => [name, name]), value ?? whole?.value ?? values[0].name,
        (name) => subject.change({ value: name })),
    taskChoice(subject, 'process', tasks, total),
    taskChoice(subject, 'thread', ownTasks, total),
    profile?.has_times && timeField(subject, 'from', 'From', 0),
    profile?.has_times && timeField(subject, 'to', 'to', Number(profile.duration) / 1e9),
  ];
}
