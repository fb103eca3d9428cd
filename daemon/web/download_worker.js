// A service worker that turns a request with a token into a download, which the browser streams to
// disk. It answers only the links that it has made, each once, and keeps nothing.

const LINK_LIFETIME_MS = 60000;

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));

/** @type {Map<string, {response: Response, port: MessagePort}>} */
const waiting = new Map();

/** @param {string} name */
const attachment = (name) => `attachment; filename*=UTF-8''${
  encodeURIComponent(name).replace(/['()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`)}`;

/**
 * @param {{url: string, request: RequestInit, name: string}} order
 * @param {MessagePort} port
 */
async function prepare({ url, request, name }, port) {
  const response = await fetch(url, request).catch(() => undefined);
  if (!response?.ok) return port.postMessage({ status: response?.status, body: await response?.text() });
  const link = new URL(`download/${crypto.randomUUID()}`, worker.registration.scope).href;
  const headers = { 'Content-Type': 'application/octet-stream', 'Content-Disposition': attachment(name) };
  waiting.set(link, { response: new Response(response.body, { headers }), port });
  port.postMessage({ link });
  await new Promise((resolve) => setTimeout(resolve, LINK_LIFETIME_MS));
  await waiting.get(link)?.response.body?.cancel();
  waiting.delete(link);
}

worker.addEventListener('install', () => worker.skipWaiting());
worker.addEventListener('message', (event) => event.waitUntil(prepare(event.data, event.ports[0])));
worker.addEventListener('fetch', (event) => {
  const download = waiting.get(event.request.url);
  waiting.delete(event.request.url);
  if (!download) return;
  event.respondWith(download.response);
  download.port.postMessage('taken');
});
