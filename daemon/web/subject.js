// The trace on show, with its binaries and the shape of its tree, all as the address gives them.

import { post, Problem } from './api.js';
import { bindingsIn, queryOf } from './bindings.js';
import { checkbox } from './controls.js';
import { currentRoute, go } from './route.js';

/** What holds for one view, or for one shape of the tree. */
const FLEETING = ['node', 'function', 'find'];
/** The options that choose among a trace's values and a profile's samples. */
const CUTS = ['value', 'process', 'thread', 'from', 'to'];

export class Subject {
  /**
   * @param {Trace} trace
   * @param {import('./main.js').Scene} scene
   */
  constructor(trace, { route, signal }) {
    this.trace = trace;
    this.query = route.query;
    this.signal = signal;
    this.bindings = bindingsIn(route.query);
    this.name = trace.name || 'Unnamed trace';
    this.inlines = route.query.get('inlines') !== 'false';
    this.perThread = route.query.get('per_thread') === 'true';
    this.lines = !trace.profile || route.query.get('lines') === 'true';
    /** @type {Record<string, string | undefined>} */
    this.cut = Object.fromEntries([...route.query].filter(([name]) => CUTS.includes(name)));
    this.treeId = '';
    this.total = '0';
    this.modules = trace.modules;
    /** @type {string[]} Known once a job has answered. */
    this.resolvedModules = [];
  }

  /** @param {Options} [options] The body of a job on the trace. */
  job(options) {
    const modules = Object.fromEntries(this.bindings);
    return { traces: [this.trace.trace_id], modules, on_missing: 'continue', ...this.cut, ...options };
  }

  /** The options of the jobs on orderfiles. */
  ordering() {
    return {
      order_module: this.query.get('order_module') ?? this.resolvedModules[0],
      target: this.query.get('target') ?? undefined,
      page_size: this.query.get('page_size') ?? '4K',
    };
  }

  /**
   * Asks a route on trees. A new debug file can change the tree, and with it the ids of its nodes.
   * @param {string} path
   * @param {Options} options
   */
  async ask(path, options) {
    const shape = { inlines: this.inlines, per_thread: this.perThread, lines: this.trace.profile && this.lines };
    const reply = await post(path, this.job({ ...shape, ...options }), this.signal);
    this.treeId ||= reply.tree_id;
    if (reply.tree_id !== this.treeId) throw new Problem({ code: 'stale', detail: 'the tree has changed' });
    return reply;
  }

  /**
   * The node that the address names, unless it was of another tree.
   * @param {Summary} summary
   */
  linkedNode(summary) {
    const [id, tree] = (this.query.get('node') ?? '').split('-');
    return tree && summary.tree_id.endsWith(tree) && /^\d+$/.test(id) && Number(id) <= summary.stacks
      ? Number(id) : 0;
  }

  /** @param {number} id Of a node, as the address has it. */
  nodeLink(id) {
    return id ? `${id}-${this.treeId.slice(-8)}` : undefined;
  }

  /**
   * @param {string | undefined} view
   * @param {Record<string, string | undefined>} [changes]
   * @returns {import('./route.js').Route}
   */
  routeTo(view, changes = {}) {
    const query = queryOf(this.bindings, this.query);
    for (const name of FLEETING) query.delete(name);
    for (const [name, value] of Object.entries(changes)) {
      if (value) query.set(name, value);
      else query.delete(name);
    }
    return { path: ['trace', this.trace.trace_id, ...view ? [view] : []], query };
  }

  /** @param {Record<string, string | undefined>} [changes] Shows the same view with these. */
  change(changes) {
    go(this.routeTo(currentRoute().path[2], changes));
  }

  frameControls() {
    const isProfile = Boolean(this.trace.profile);
    return [
      (isProfile || this.modules.length > 0) &&
        checkbox('Inline frames', this.inlines, (on) => this.change({ inlines: on ? undefined : 'false' })),
      isProfile && checkbox('By line', this.lines, (on) => this.change({ lines: on ? 'true' : undefined })),
    ];
  }

  /** @param {Summary} summary */
  shapeControls(summary) {
    return [
      ...summary.unit === 'ticks' ? [] : this.frameControls(),
      summary.threads > 1 &&
        checkbox('By thread', this.perThread, (on) => this.change({ per_thread: on ? 'true' : undefined })),
    ];
  }
}
