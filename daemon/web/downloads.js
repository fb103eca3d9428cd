// Every output format of a trace, saved without passing through the page's memory.

import { problemOf, requestOf, send, urlOf } from './api.js';
import { showDialog } from './controls.js';
import { h } from './dom.js';
import { isAmbiguous, moduleButtons, orderableModules, ordering } from './ordering.js';
import { report, toast } from './states.js';

const CLEANUP_MS = 60000;
const POLL_MS = 50;

/** @typedef {[format: string, extension: string, purpose: string]} Format */

/** @type {Record<string, {title: string, formats: Format[]}>} By route. */
const JOBS = {
  xray: {
    title: 'XRay',
    formats: [
      ['account', 'account.txt', 'Latencies as a table'],
      ['account-csv', 'account.csv', 'Latencies for a spreadsheet'],
      ['account-json', 'account.json', 'Latencies in ticks'],
      ['slowest', 'slowest.txt', 'The slowest calls'],
      ['slowest-json', 'slowest.json', 'The same in ticks'],
      ['trace-event', 'events.json', 'For Perfetto'],
      ['folded', 'time.folded', 'Stacks by self time'],
      ['top', 'time.txt', 'Functions by self time'],
      ['pprof', 'time.pb.gz', 'Time and calls, for pprof'],
      ['optrack', 'optrack.tar', 'For OpTrack'],
      ['yaml', 'yaml', 'Records for llvm-xray'],
      ['json', 'records.json', 'Every record'],
    ],
  },
  symbolize: {
    title: 'With names',
    formats: [
      ['text', 'txt', 'As text'],
      ['folded', 'folded', 'Stacks for flame graphs'],
      ['top', 'top.txt', 'Functions by their own weight'],
      ['pprof', 'pb.gz', 'For pprof'],
      ['json', 'json', 'For scripts'],
    ],
  },
  orderfile: {
    title: 'Orderfile',
    formats: [
      ['symbols', 'order', 'For lld'],
      ['sections', 'sections', 'For gold'],
      ['ld-script', 'ld', 'For GNU ld and mold'],
      ['json', 'order.json', 'The order, with sizes'],
    ],
  },
  fdata: {
    title: 'Profile for BOLT',
    formats: [['text', 'bolt.fdata', 'For llvm-bolt'], ['json', 'json', 'Its records']],
  },
};

const policy = window.trustedTypes?.createPolicy('download-worker', {
  createScriptURL: () => 'web/download_worker.js',
});

/** Browsers have service workers only over TLS or loopback, and some not in private windows. */
async function activeWorker() {
  const registration = await navigator.serviceWorker
    ?.register(policy?.createScriptURL('') ?? 'web/download_worker.js').catch(() => undefined);
  const worker = registration?.installing ?? registration?.waiting ?? registration?.active;
  while (worker && worker.state !== 'activated' && worker.state !== 'redundant') {
    await new Promise((resolve) => worker.addEventListener('statechange', resolve, { once: true }));
  }
  return worker?.state === 'activated' ? worker : undefined;
}

/**
 * A link cannot carry a token. So the worker asks, and hands the reply to a link of its own.
 * @param {ServiceWorker} worker
 * @param {{url: string, request: RequestInit, name: string}} order
 * @returns {Promise<boolean>} Whether the browser has taken the link.
 */
async function streamThrough(worker, order) {
  const { port1, port2 } = new MessageChannel();
  worker.postMessage(order, [port2]);
  const { data } = await new Promise((resolve) => { port1.onmessage = resolve; });
  if (!data.link) throw problemOf(data.status, data.body);
  const frame = document.body.appendChild(h('iframe', { hidden: true, src: data.link }));
  setTimeout(() => frame.remove(), CLEANUP_MS);
  let isTaken = false;
  port1.onmessage = () => { isTaken = true; };
  // After a forced reload, Firefox passes the worker by. The frame then shows an error, without any event.
  while (!isTaken && frame.contentDocument?.URL === 'about:blank') {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
  return isTaken;
}

/**
 * @param {string} route
 * @param {Options | undefined} job Absent for a stored file.
 * @param {string} name
 */
async function download(route, job, name) {
  const [url, request] = [urlOf(route), requestOf(job ? 'POST' : 'GET', job)];
  const worker = await activeWorker();
  if (worker && await streamThrough(worker, { url, request, name })) return;
  // The browser holds a blob outside the page, and a large one on disk.
  const href = URL.createObjectURL(await (await send(url, request)).blob());
  h('a', { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), CLEANUP_MS);
}

/**
 * @param {import('./subject.js').Subject} subject
 * @param {string} route
 * @param {Options} job
 * @param {string} name
 */
async function save(subject, route, job, name) {
  try {
    await download(route, job, name);
    toast(`Saving ${name}`);
  } catch (error) {
    if (!isAmbiguous(error) || !orderableModules(subject).length) return report(error);
    /** @type {HTMLDialogElement} */
    const dialog = showDialog('Which module is it for?', moduleButtons(orderableModules(subject), (module) => {
      dialog.close();
      save(subject, route, { ...job, order_module: module }, name);
    }));
  }
}

/**
 * @param {import('./subject.js').Subject} subject
 * @param {string} route
 * @param {string} [module] The one to be ordered, if the daemon has chosen it already.
 */
export function formatButtons(subject, route, module) {
  const { profile } = subject.trace;
  const [ordered, candidates] = [ordering(subject), orderableModules(subject)];
  // Once the module is named, the others need no binary.
  ordered.order_module = module ?? ordered.order_module ?? (candidates.length === 1 ? candidates[0] : undefined);
  /** @type {Record<string, Options>} */
  const options = {
    symbolize: subject.trace.views.includes('latencies') ? {}
      : { inlines: subject.inlines, lines: profile && subject.hasLineRows },
    orderfile: { on_missing: 'fail', ...ordered },
    fdata: { on_missing: 'fail', order_module: profile && ordered.order_module },
  };
  const offered = JOBS[route].formats.filter(([name]) =>
    // A profile has no shape of its own, so that is its top once more.
    !(profile && route === 'symbolize' && name === 'text') &&
    subject.trace.formats.some((each) => each.route === route && each.format === name));
  return h('div', 'options formats', ...offered.map(([format, extension, purpose]) => {
    const name = `${subject.trace.name || 'trace'}.${extension}`;
    const button = h('button', {
      'data-format': `${route} ${format}`,
      async click() {
        if (button.ariaBusy) return;
        button.ariaBusy = 'true';
        const lines = format === 'pprof' && route === 'symbolize' ? { lines: true } : {};
        await save(subject, route, subject.job({ format, ...options[route], ...lines }), name);
        button.ariaBusy = null;
      },
    }, h('code', 'strong', format), h('span', 'muted', purpose));
    return button;
  }));
}

/** @param {import('./subject.js').Subject} subject */
function storedFile({ id, trace }) {
  const name = trace.name || 'trace';
  return [h('h3', {}, 'As it is stored'), h('div', 'options formats', h('button', {
    click: () => download(`traces/${id}/bytes`, undefined, name).then(() => toast(`Saving ${name}`), report),
  }, h('code', 'strong', name), h('span', 'muted', 'Without names, for other tools')))];
}

/** @param {import('./subject.js').Subject} subject */
export function showDownloads(subject) {
  const routes = Object.keys(JOBS).filter((route) => subject.trace.formats.some((each) => each.route === route));
  showDialog('Download', ...routes.flatMap((route) =>
    [h('h3', {}, JOBS[route].title), formatButtons(subject, route)]),
  ...subject.trace.can.includes('download') ? storedFile(subject) : []).classList.add('wide');
}
