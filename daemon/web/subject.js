// The trace on show, with its binaries and the shape of its tree, all as the address gives them.

import { post, Problem } from './api.js';
import { bindingsIn, queryOf } from './bindings.js';
import { h } from './dom.js';
import { traceName } from './format.js';
import { currentRoute, go, linkTo, note, step } from './route.js';
import { functionMembers, NO_SELECTION } from './selection.js';

/** Browsers limit how often the address may change. */
const NOTE_MS = 100;
/** The options that choose among a trace's values and a profile's samples. */
const CUTS = ['value', 'process', 'thread', 'from', 'to'];

/** @typedef {import('./route.js').Changes} Changes */

/**
 * @param {URLSearchParams} query
 * @param {Changes} changes
 */
function changed(query, changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined || value === '') query.delete(name);
    else query.set(name, String(value));
  }
  return query;
}

export class Subject {
  /**
   * @param {Trace} trace
   * @param {import('./main.js').Scene} scene
   */
  constructor(trace, { route, signal }) {
    this.trace = trace;
    this.id = route.path[1];
    this.signal = signal;
    this.bindings = bindingsIn(route.query);
    this.name = traceName(trace);
    this.inlines = route.query.get('inlines') !== 'false';
    this.perThread = route.query.get('per_thread') === 'true';
    /** Whether a profile's functions are split by line. Other traces have one line for each. */
    this.hasLineRows = Boolean(trace.profile) && route.query.get('lines') === 'true';
    /** @type {Record<string, string | undefined>} */
    this.cut = Object.fromEntries([...route.query].filter(([name]) => CUTS.includes(name)));
    /** @type {Map<string, string>} By shape. */
    this.treeIds = new Map();
    /** @type {Changes | undefined} What is yet to go into the address, while that has to wait. */
    this.notes = undefined;
    this.noteTimer = 0;
    /** @type {{frame: Frame, isChosen: boolean} | undefined} */
    this.selection = undefined;
    this.total = '0';
    this.modules = trace.modules;
    signal.addEventListener('abort', () => this.forgetNotes());
  }

  get query() {
    return changed(currentRoute().query, this.notes ?? {});
  }

  /** The text that each view searches for. */
  get find() {
    return this.query.get('find') ?? '';
  }

  /** @param {Options} [options] The body of a job on the trace. */
  job(options) {
    const modules = Object.fromEntries(this.bindings);
    return { traces: [this.id], modules, on_missing: 'continue', ...this.cut, ...options };
  }

  /**
   * Asks a route on trees. A new debug file can change the tree, and with it the ids of its nodes.
   * @param {string} path
   * @param {Options} options
   * @param {Options} [shape] How the tree differs from the one that all views have.
   */
  async ask(path, options, shape) {
    const common = { inlines: this.inlines, per_thread: this.perThread, lines: this.trace.profile && this.hasLineRows };
    const reply = await post(path, this.job({ ...common, ...shape, ...options }), this.signal);
    const key = JSON.stringify(shape);
    if (reply.tree_id !== (this.treeIds.get(key) ?? reply.tree_id)) {
      throw new Problem({ code: 'stale', detail: 'the tree has changed' });
    }
    this.treeIds.set(key, reply.tree_id);
    return reply;
  }

  /** @param {Changes} changes Go into the address, at once unless others just have. */
  note(changes) {
    if (this.signal.aborted) return;
    if (this.notes) {
      Object.assign(this.notes, changes);
      return;
    }
    note(changes);
    this.notes = {};
    this.noteTimer = setTimeout(() => {
      const waiting = this.notes ?? {};
      this.notes = undefined;
      if (Object.keys(waiting).length) this.note(waiting);
    }, NOTE_MS);
  }

  forgetNotes() {
    clearTimeout(this.noteTimer);
    this.notes = undefined;
  }

  flushNotes() {
    if (this.notes) note(this.notes);
    this.forgetNotes();
  }

  /** @param {Changes} changes The same, as a step that Back undoes. */
  step(changes) {
    this.flushNotes();
    step(changes);
  }

  /** @param {Changes} members Of a new selection. */
  choose(members) {
    this.note({ ...NO_SELECTION, ...members });
  }

  /**
   * @param {Frame} frame What the view has selected.
   * @param {boolean} isChosen Otherwise it is only the default, which other views do not take over.
   */
  showing(frame, isChosen) {
    this.selection = { frame, isChosen };
  }

  /**
   * @param {string | undefined} view
   * @param {Changes} [changes]
   * @returns {import('./route.js').Route}
   */
  routeTo(view, changes = {}) {
    const query = queryOf(this.bindings, this.query);
    const { frame, isChosen } = this.selection ?? {};
    if (frame && (isChosen || view === 'function')) {
      changed(query, { ...!isChosen && NO_SELECTION, ...functionMembers(frame) });
    }
    return { path: ['trace', this.id, ...view ? [view] : []], query: changed(query, changes) };
  }

  /**
   * The same for a route that is about to be shown. Back then returns to all that was noted.
   * @param {string | undefined} view
   * @param {Changes} [changes]
   */
  leaveFor(view, changes) {
    this.flushNotes();
    return this.routeTo(view, changes);
  }

  /**
   * A link that takes along what has been selected and searched for since it was made.
   * @param {Record<string, import('./dom.js').Attribute>} attributes
   * @param {string | undefined} view
   * @param {Changes} changes
   * @param {...import('./dom.js').Child} content
   */
  link(attributes, view, changes, ...content) {
    const update = () => { element.href = linkTo(this.leaveFor(view, changes)); };
    /** @type {HTMLAnchorElement} */
    const element = h('a', {
      ...attributes, href: linkTo(this.routeTo(view, changes)), pointerenter: update, focus: update, click: update,
    }, ...content);
    return element;
  }

  /** @param {Changes} [changes] Shows the same view with these. */
  change(changes) {
    go(this.leaveFor(currentRoute().path[2], changes));
  }
}
