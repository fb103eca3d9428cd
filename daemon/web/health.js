// The daemon's status, asked for again every few seconds.

import { get } from './api.js';
import { tile } from './controls.js';
import { fill, h } from './dom.js';
import { bytes, count, counted, span } from './format.js';
import { explain, isAbort } from './states.js';

const REFRESH_MS = 3000;

/** The members that have a place of their own. Any other is listed as it comes. */
const PLACED = ['version', 'uptime_seconds', 'binaries', 'traces', 'data_bytes', 'cache', 'memory', 'results'];

/**
 * @param {string} label
 * @param {{bytes: number, limit: number}} use
 */
const gauge = (label, use) => tile(label, bytes(use.bytes),
  h('progress', { max: use.limit, value: use.bytes, 'aria-label': label }),
  h('div', 'muted', `of ${bytes(use.limit)}`));

/**
 * @param {string} name
 * @param {unknown} value
 * @returns {HTMLElement[]}
 */
function details(name, value) {
  if (value && typeof value === 'object' && !Array.isArray(value)) {
    return Object.entries(value).flatMap(([key, member]) => details(`${name} ${key}`, member));
  }
  let text = Array.isArray(value) ? value.join(', ') : String(value ?? '');
  if (typeof value === 'number' && /bytes|(data|cache|memory).limit/.test(name)) text = bytes(value);
  if (typeof value === 'boolean') text = value ? 'yes' : 'no';
  return [h('dt', {}, name.replaceAll('_', ' ')), h('dd', {}, text || 'none')];
}

/** @param {Status} status */
const figures = (status) => [
  h('div', 'tiles',
    gauge('Indexes in memory', status.memory), gauge('Cache on disk', status.cache),
    tile('Stored data', bytes(status.data_bytes),
      h('div', 'muted', `${counted(status.binaries, 'binary', 'binaries')}, ${counted(status.traces, 'trace')}`)),
    tile('Answers from the cache', count(status.results.hits),
      h('div', 'muted', `${count(status.results.stored)} stored`))),
  h('h2', {}, 'Details'),
  h('dl', 'card pairs details', ...Object.entries(status)
    .filter(([name]) => !PLACED.includes(name)).flatMap(([name, value]) => details(name, value)))];

/** @param {import('./main.js').Scene} scene */
export function showHealth({ main, status, signal }) {
  const state = h('span', { role: 'status' });
  const lead = h('p', 'lead');
  const body = h('section');

  /**
   * @param {string} style
   * @param {string} text
   */
  function setState(style, text) {
    state.className = `chip large ${style}`;
    if (state.textContent !== text) fill(state, text);
  }

  /** @param {Status} latest */
  function show(latest) {
    setState('good', 'Running');
    fill(lead, `tracesymd ${latest.version}, up for ${span(latest.uptime_seconds)}`);
    fill(body, ...figures(latest));
  }

  const timer = setInterval(() => get('status', signal).then(show, (error) => {
    if (isAbort(error)) return;
    setState('bad', 'Not answering');
    fill(lead, explain(error));
  }), REFRESH_MS);
  signal.addEventListener('abort', () => clearInterval(timer));
  show(status);
  document.title = 'Health · tracesym';
  fill(main, h('div', 'page',
    h('header', 'row spread', h('div', {}, h('h1', {}, 'Health'), lead), state), body));
}
