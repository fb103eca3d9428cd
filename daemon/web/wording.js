// The daemon's errors and warnings, for a reader of the page.
//
// The daemon writes "CAUSE; REMEDY, or REMEDY" in the terms of its API. Here a number of bytes becomes
// a size, a remedy becomes what the page offers, and one that needs the API or the client is left
// out. client/wording.c does the same for the client.

import { bytes, sentence } from './format.js';

/** @type {[RegExp, string][]} What the page has a way of its own for. */
const PHRASES = [
  [/upload (it|that build) with `tracesymc upload`/, 'drop that build on the page'],
  [/send it with the trace/, 'drop it on the module'],
  [/\bdelete files\b/, 'delete some under Traces or Binaries'],
  [/upload it to be kept/, 'upload it under Binaries'],
  [/POST it to \/v1\/traces/, 'drop its file again'],
  [/raise the daemon's (--[\w-]+)/, 'ask the daemon\'s administrator to raise $1'],
  [/ with -e FILE or order_module \(--order-module\)/, ''],
];

/** An option, a route, a header, a variable, or a command that stands in for the page. */
const FOREIGN = /(^| )([a-z_]+=|[a-z]+_[a-z_]+$|\/v1\/|the header |TRACESYM_|`tracesymc (?!open)|`curl)/;

/** @param {string} message */
export function worded(message) {
  const text = PHRASES.reduce((all, [phrase, ours]) => all.replace(phrase, ours), message)
    .replace(/\b(\d{4,}) bytes\b/g, (_, size) => bytes(Number(size)));
  const end = text.lastIndexOf('; ');
  const remedies = end < 0 ? '' : text.slice(end + 2).split(/(?=, |(?<!,) or )/)
    .filter((remedy) => !FOREIGN.test(remedy)).join('').replace(/^,? (or )?/, '');
  return sentence(`${end < 0 ? text : text.slice(0, end)}${remedies && '; '}${remedies}`.replaceAll('`', ''));
}

/** @type {Record<string, string>} */
const REASONS = {
  module_missing: 'no binary', module_mismatch: 'another build', module_invalid: 'unusable binary',
  not_covered: 'no symbol',
};

/** @param {string} reason Why an address has no name. */
export const wordedReason = (reason) => REASONS[reason] ?? reason.replaceAll('_', ' ');
