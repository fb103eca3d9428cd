// The daemon's status, asked for again every few seconds.

import { get, Problem } from './api.js';
import { tile } from './controls.js';
import { fill, h } from './dom.js';
import { bytes, count, span } from './format.js';
import { refresh } from './route.js';
import { explain, isAbort } from './states.js';

const REFRESH_MS = 3000;
/** A daemon that hangs refuses nothing, so silence is all there is to see. */
const SILENCE_MS = 2000;

/** The members that have a place of their own. Any other object is shown as it comes. */
const PLACED = ['cache', 'memory', 'quota', 'connections', 'jobs', 'can'];

/**
 * @param {string} label
 * @param {number} used
 * @param {number} limit 0 is none.
 * @param {(value: number) => string} format
 */
const gauge = (label, used, limit, format) => tile(label, format(used),
  h('progress', { max: limit || 1, value: limit && used, 'aria-label': label }),
  h('div', 'muted', limit ? `of ${format(limit)}` : 'no limit'));

/**
 * @param {string} name
 * @param {unknown} value
 */
function valueOf(name, value) {
  if (typeof value === 'boolean') return value ? 'yes' : 'no';
  if (typeof value === 'number') return name.endsWith('bytes') ? bytes(value) : count(value);
  return String(value ?? 'none');
}

/**
 * @param {string} title
 * @param {object} members
 */
const group = (title, members) => h('section', 'card', h('h2', {}, title.replaceAll('_', ' ')),
  h('dl', 'pairs', ...Object.entries(members).flatMap(([name, value]) =>
    [h('dt', {}, name.replaceAll('_', ' ')), h('dd', {}, valueOf(name, value))])));

/** @param {Status} status */
function figures(status) {
  const { memory, cache, quota, connections, jobs, space, admin, binaries, traces } = status;
  return [
    h('div', 'tiles',
      gauge('Indexes in memory', memory.bytes, memory.limit, bytes),
      gauge('Cache on disk', cache.bytes, cache.limit, bytes),
      gauge('Your data', quota.bytes, quota.limit, bytes),
      gauge('Connections', connections.count, connections.limit, count),
      gauge('Long jobs', jobs.count, jobs.limit, count)),
    h('div', 'details', group('You', { space, admin, binaries, traces }), ...Object.entries(status)
      .filter(([name, value]) => value && typeof value === 'object' && !PLACED.includes(name))
      .map(([name, members]) => group(name, members))),
  ];
}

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
    if (latest.database?.up === false) setState('warn', 'The database is down');
    else if (latest.object_store?.up === false) setState('warn', 'The object store is down or failing');
    else setState('good', 'Running');
    fill(lead, `tracesymd ${latest.version}, up for ${span(latest.uptime_seconds)}`);
    body.classList.remove('stale');
    fill(body, ...figures(latest));
  }

  /** @param {string} reason */
  function showFailure(reason) {
    setState('bad', 'Not answering');
    fill(lead, `${reason} The figures are those of its last answer.`);
    body.classList.add('stale');
  }

  async function poll() {
    const silence = setTimeout(() => showFailure('The daemon takes no requests, or hangs.'), SILENCE_MS);
    try {
      show(await get('status', signal));
    } catch (error) {
      if (isAbort(error)) return;
      if (error instanceof Problem && error.code === 'unauthorized') return refresh();
      showFailure(explain(error));
    } finally {
      clearTimeout(silence);
    }
    setTimeout(poll, REFRESH_MS);
  }

  setTimeout(poll, REFRESH_MS);
  show(status);
  document.title = 'Health · tracesym';
  fill(main, h('div', 'page',
    h('header', 'row spread', h('div', {}, h('h1', {}, 'Health'), lead), state), body));
}
