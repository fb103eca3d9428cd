// Numbers, times and names as people read them.

import { folded } from './dom.js';

const GROUPED = new Intl.NumberFormat('en');

/** @param {number | string} value */
export const count = (value) => GROUPED.format(Number(value));

/**
 * @param {number} value
 * @param {string} noun
 * @param {string} [plural]
 */
export const counted = (value, noun, plural = `${noun}s`) =>
  `${count(value)} ${value === 1 ? noun : plural}`;

/**
 * @param {number} value
 * @param {number} step
 * @param {string[]} units
 */
function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= step;
  return `${!unit || value >= 999.5 ? count(Math.round(value)) : value.toPrecision(3)} ${units[unit]}`;
}

/** @param {number} value */
export const bytes = (value) =>
  scaled(value, 1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB']).replace(/\.0+ /, ' ');

/**
 * @param {number | string} ticks
 * @param {Summary} summary
 */
export const duration = (ticks, { ticks_per_second: rate }) =>
  rate ? scaled(Number(ticks) * 1e9 / rate, 1000, ['ns', 'µs', 'ms', 's']) : counted(Number(ticks), 'tick');

/**
 * @param {string} value
 * @param {Summary} summary
 * @returns {string | undefined} Nothing if its unit is one of things that are counted.
 */
function measured(value, summary) {
  if (summary.unit === 'ticks') return duration(value, summary);
  if (summary.unit === 'nanoseconds') return duration(value, { ...summary, ticks_per_second: 1e9 });
  return summary.unit === 'bytes' ? bytes(Number(value)) : undefined;
}

/**
 * @param {string} value A node's self or total.
 * @param {Summary} summary
 */
export const weight = (value, summary) =>
  measured(value, summary) ??
  counted(Number(value), summary.first_calls ? 'first call' : summary.unit.replace(/s$/, ''));

/**
 * The same for a column, in which a count needs no noun.
 * @param {string} value
 * @param {Summary} summary
 */
export const figure = (value, summary) => measured(value, summary) ?? count(value);

/** @param {Summary} summary Whether it counts calls, rather than what was seen on stacks or called at all. */
export const hasCalls = ({ unit, first_calls: firstOnly }) => !firstOnly && (unit === 'calls' || unit === 'ticks');

/**
 * @param {number | string} part
 * @param {number | string} whole
 */
export const share = (part, whole) => Number(whole) ? Number(part) / Number(whole) : 0;

/** @param {number} fraction */
export const percent = (fraction) =>
  fraction > 0 && fraction < 0.001 ? '<0.1%' : `${(fraction * 100).toFixed(1)}%`;

/** @param {number} seconds */
export function span(seconds) {
  if (seconds >= 2 * 86400) return counted(Math.floor(seconds / 86400), 'day');
  if (seconds >= 2 * 3600) return counted(Math.floor(seconds / 3600), 'hour');
  return seconds >= 60 ? counted(Math.floor(seconds / 60), 'minute') : counted(seconds, 'second');
}

/** @param {number} time Seconds since 1970. */
export function ago(time) {
  const seconds = Date.now() / 1000 - time;
  if (seconds > 7 * 86400) return new Date(time * 1000).toLocaleDateString('en', { dateStyle: 'medium' });
  return seconds < 60 ? 'just now' : `${span(seconds)} ago`;
}

/**
 * @param {string[]} items
 * @param {number} [most] The rest are only counted.
 */
export const listed = (items, most = 3) =>
  items.slice(0, most).join(', ') + (items.length > most ? ` and ${count(items.length - most)} more` : '');

/** @param {string} path */
export const baseName = (path) => path.slice(path.lastIndexOf('/') + 1);

/** @param {string} name Of a debug file. One that only repeats the build-id tells nothing. */
export const isNamedById = (name) => /(^|\/)[0-9a-f]{14,}\.debug$/.test(name);

/** @param {string} id A digest or a build-id. */
export const shortId = (id) => id.replace('sha256-', '').slice(0, 12);

/** @param {{title: string, name: string, trace_id: string}} trace */
export const traceName = ({ title, name, trace_id: id }) => title || name || `Trace ${shortId(id)}`;

/** @param {Frame} frame */
export function frameName(frame) {
  if (frame.role === 'thread') return `Thread ${frame.function}`;
  if (frame.address) return `?? ${frame.address}`;
  if (frame.function === '??' && frame.module) return `?? (${baseName(frame.module)})`;
  return frame.function ?? 'All calls';
}

/** @param {Frame} frame */
export const isUnknown = (frame) => Boolean(frame.address) || frame.function === '??';

/**
 * Whether the daemon's search finds the frame.
 * @param {Frame} frame
 * @param {string} search
 */
export const isMatch = (frame, search) => Boolean(search) &&
  [frame.function, frame.file, frame.address ?? (frame.function === '??' ? baseName(frame.module ?? '') : '')]
    .some((text) => folded(text ?? '').includes(folded(search)));

/** @param {Frame} frame */
export const place = ({ file, line }) => file && line ? `${file}:${line}` : file ?? '';

/** @param {string} text Of the daemon's, which begins in lower case and has no full stop. */
export const sentence = (text) => `${text.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1))}.`;
