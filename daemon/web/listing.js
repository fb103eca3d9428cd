// A list of stored things, which the daemon searches, sorts and pages. The address has its filters.

import { get } from './api.js';
import { choice, searchBox, table } from './controls.js';
import { fill, h } from './dom.js';
import { ago } from './format.js';
import { currentRoute, linkTo, note } from './route.js';
import { errorState, isAbort, report } from './states.js';

const PAGE_SIZE = '50';
const MAX_BUILDS_IN_ROW = 2;

/** @typedef {{label: string, option: string, values: [string, string][]}} Filter The first value is the default. */

/** @type {Filter} */
export const SINCE = {
  label: 'Uploaded', option: 'since',
  values: [['', 'At any time'], ['1d', 'In the last day'], ['7d', 'In the last week'], ['30d', 'In the last month']],
};

/** @type {Filter[]} */
export const FILE_FILTERS = [
  SINCE,
  { label: 'Show', option: 'keep', values: [['', 'Kept'], ['false', 'Cache'], ['any', 'Kept and cache']] },
  { label: 'Sort by', option: 'sort', values: [['time', 'Date'], ['name', 'Name'], ['size', 'Size']] },
];

/**
 * The daemon's filters for what a user types: KEY=VALUE, owner:NAME, the start of an id, or a name.
 * @param {string} search
 */
export function filtersOf(search) {
  const query = new URLSearchParams();
  const names = [];
  for (const [written, quoted] of search.matchAll(/"((?:[^"\\]|\\.)*)"|\S+/g)) {
    const word = quoted?.replace(/\\(.)/g, '$1') ?? written;
    const owner = /^owner:(.+)/.exec(word)?.[1];
    if (owner) query.set('owner', owner.includes(':') || owner === 'anonymous' ? owner : `token:${owner}`);
    else if (/^[^=]+=./.test(word)) query.append('label', word);
    else if (/^(sha256-)?[0-9a-f]{8,64}$/i.test(word) && /[a-f]/i.test(word)) query.set('id', word);
    else names.push(word);
  }
  if (names.length) query.set('name', names.join(' '));
  return query;
}

/** @param {ListedTrace} trace A digest would lead to the user's own copy of a published one. */
export const idOf = (trace) => (trace.space === 'shared' && trace.link_id) || trace.trace_id;

/** @param {Record<string, string>} labels */
export const pairsOf = (labels) => Object.entries(labels).map(([key, value]) => `${key}=${value}`);

/**
 * @param {string} section
 * @param {string[]} words
 */
export const linkToSearch = (section, words) => linkTo({
  path: section ? [section] : [],
  query: new URLSearchParams({
    search: words.map((word) => /[\s"]/.test(word) ? `"${word.replace(/["\\]/g, '\\$&')}"` : word).join(' '),
  }),
});

/**
 * @param {Record<string, string>} labels
 * @param {string} section Whose list they lead to.
 */
export const labelChips = (labels, section) => h('div', 'labels', ...pairsOf(labels).map((pair) =>
  h('a', { class: 'chip label', href: linkToSearch(section, [pair]), title: pair }, h('span', {}, pair))));

/**
 * @param {Stored} file
 * @param {string} section
 */
export function buildsOf({ builds, build_count: total }, section) {
  const shown = builds.filter(({ labels }) => pairsOf(labels).length).slice(0, MAX_BUILDS_IN_ROW);
  const rest = shown.length && total - shown.length;
  return [...shown.map(({ labels }) => labelChips(labels, section)),
    rest > 0 && h('div', 'muted small', `and ${rest} more`)];
}

/** @param {Stored} file */
export const stateChips = ({ keep, space }) => [
  !keep && h('span', { class: 'chip', title: 'It goes when the cache is full' }, 'cache'),
  keep && space === 'shared' && h('span', { class: 'chip', title: 'Every user can read it' }, 'published'),
];

/** @param {{uploaded_at: number, owner: string | null}} upload */
export function uploadCell({ uploaded_at: seconds, owner }) {
  const date = new Date(seconds * 1000);
  return h('td', 'muted', h('time', { datetime: date.toISOString(), title: date.toLocaleString() }, ago(seconds)),
    owner && h('div', 'small', `by ${owner.replace(/^token:/, '')}`));
}

/**
 * @template Item
 * @typedef {object} ListingSource
 * @property {string} path Of the route, and the member of its reply.
 * @property {string} hint What can be searched for.
 * @property {Filter[]} filters
 * @property {(string | HTMLElement)[]} headings
 * @property {(item: Item) => HTMLElement} row
 * @property {() => HTMLElement} blank Stands for the list if nothing is stored.
 * @property {(query: URLSearchParams) => string | false} [refusal] Of a search that it cannot do.
 * @property {() => void} [onChange] Called when there are other rows.
 */

/**
 * @template Item
 * @param {ListingSource<Item>} source
 * @param {AbortSignal} signal
 */
export async function listing(source, signal) {
  const results = h('div', 'results');
  let requests = 0;

  /** @param {string} name */
  const chosen = (name) => currentRoute().query.get(name) ?? '';

  /**
   * @param {URLSearchParams} query
   * @returns {Promise<{rows: HTMLElement[], more: HTMLElement | false}>}
   */
  async function pageOf(query) {
    const page = await get(source.path, signal, query);
    const more = h('button', {
      async click() {
        more.disabled = true;
        query.set('after', page.next);
        const next = await pageOf(query).catch(report);
        more.disabled = false;
        if (!next || !more.isConnected) return;
        results.querySelector('tbody')?.append(...next.rows);
        more.replaceWith(next.more || '');
        next.rows[0]?.querySelector('a')?.focus();
        source.onChange?.();
      },
    }, 'Show more');
    return { rows: page[source.path].map(source.row), more: Boolean(page.next) && more };
  }

  /** @returns {Promise<import('./dom.js').Child[]>} */
  async function content() {
    const query = filtersOf(chosen('search'));
    const refusal = source.refusal?.(query);
    if (refusal) return [h('p', 'card blank', refusal)];
    const isFiltered = Boolean(String(query) || chosen('since') || chosen('keep') === 'false');
    for (const { option, values } of source.filters) {
      const value = chosen(option) || values[0][0];
      if (value) query.set(option, value);
    }
    query.set('limit', PAGE_SIZE);
    const { rows, more } = await pageOf(query);
    if (rows.length) return [table(source.headings, h('tbody', {}, ...rows)), more];
    return [isFiltered ? h('p', 'card blank', 'Nothing matches.') : source.blank()];
  }

  async function load() {
    const request = ++requests;
    results.ariaBusy = 'true';
    const children = await content().catch((error) =>
      isAbort(error) ? [] : [h('div', 'card', errorState('The list cannot be shown', error))]);
    if (request !== requests) return;
    fill(results, ...children);
    results.ariaBusy = null;
    source.onChange?.();
  }

  /** @param {string} name */
  const setter = (name) => (/** @type {string} */ value) => {
    note({ [name]: value || undefined });
    return load();
  };

  await load();
  signal.throwIfAborted();
  return h('div', 'listing', h('div', 'row loose', searchBox(source.hint, setter('search'), signal, chosen('search')),
    ...source.filters.map(({ label, option, values }) => choice(label, values, chosen(option), setter(option)))),
  results);
}
