// Requests to the daemon. Every failure becomes a Problem.

import { session, token } from './session.js';

const RETRY_MS = 1000;
const MAX_BUSY_RETRIES = 10;
const BUSY_CODES = ['busy', 'overloaded'];

export class Problem extends Error {
  /** @param {{code: string, detail: string, digest?: string}} members Of RFC 9457. */
  constructor({ code, detail, digest }) {
    super(detail);
    this.code = code;
    this.digest = digest;
  }
}

const unreachable = () =>
  new Problem({ code: 'unreachable', detail: 'the daemon does not answer; check that it runs' });

/**
 * A proxy's refusal is not JSON.
 * @param {number} status
 * @param {string} body
 */
export function problemOf(status, body) {
  if (!status) return unreachable();
  try {
    const members = JSON.parse(body);
    if (members.code) return new Problem(members);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
  }
  const detail = status === 413 ? 'a proxy before the daemon refuses so large a file; ask its administrator'
    : `the daemon cannot be reached, and the server before it answers with status ${status}; try again`;
  return new Problem({ code: 'http', detail });
}

/** @typedef {Record<string, string> | string[][] | URLSearchParams} Query */

/**
 * @param {string} path
 * @param {Query} [query]
 */
export const urlOf = (path, query) =>
  new URL(`v1/${path}${query ? `?${new URLSearchParams(query)}` : ''}`, location.href).href;

/**
 * @param {string} method
 * @param {Options} [body]
 * @param {string | null} [secret]
 */
export function requestOf(method, body, secret = token()) {
  /** @type {Record<string, string>} */
  const headers = { 'Tracesym-Session': session() };
  if (secret) headers.Authorization = `Bearer ${secret}`;
  if (body) headers['Content-Type'] = 'application/json';
  return { method, headers, body: body && JSON.stringify(body) };
}

/**
 * Goes on asking while the daemon indexes, and a few times while it is busy.
 * @param {string} url
 * @param {RequestInit} request
 */
export async function send(url, request) {
  for (let refusals = 0; ;) {
    const response = await fetch(url, request).catch((error) => {
      throw request.signal?.aborted ? error : unreachable();
    });
    if (response.ok) return response;
    const problem = problemOf(response.status, await response.text());
    if (problem.code !== 'pending' && (!BUSY_CODES.includes(problem.code) || ++refusals > MAX_BUSY_RETRIES)) {
      throw problem;
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @param {Query} [query]
 */
export const get = async (path, signal, query) =>
  (await send(urlOf(path, query), { ...requestOf('GET'), signal })).json();

/**
 * @param {string} path
 * @param {Options} body
 * @param {AbortSignal} [signal]
 */
export const post = async (path, body, signal) =>
  (await send(urlOf(path), { ...requestOf('POST', body), signal })).json();

/**
 * @param {string} path
 * @param {Options} [body]
 * @param {AbortSignal} [signal]
 */
export const patch = async (path, body, signal) =>
  (await send(urlOf(path), { ...requestOf('PATCH', body), signal })).json();

/** @param {string} path Of a file that is to be data. */
export const keep = (path) => send(urlOf(`${path}/keep`), requestOf('POST'));

/**
 * @param {string} path
 * @param {Query} [query]
 */
export const remove = (path, query) => send(urlOf(path, query), requestOf('DELETE'));

/**
 * Streams a file from disk. Unlike fetch(), this tells how far it has come.
 * @param {string} url
 * @param {Blob} file
 * @param {(sent: number) => void} onProgress
 * @param {AbortSignal} signal
 * @returns {Promise<any>}
 */
export const upload = (url, file, onProgress, signal) => new Promise((resolve, reject) => {
  signal.throwIfAborted();
  const request = new XMLHttpRequest();
  request.open('POST', url);
  const headers = { ...requestOf('POST').headers, 'Content-Type': 'application/octet-stream' };
  for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
  request.upload.addEventListener('progress', (event) => onProgress(event.loaded));
  request.addEventListener('loadend', () => {
    if (signal.aborted) reject(signal.reason);
    else if (request.status >= 200 && request.status < 300) resolve(JSON.parse(request.response));
    else reject(problemOf(request.status, request.response));
  });
  signal.addEventListener('abort', () => request.abort());
  request.send(file);
});
