// Line drawings on a grid of 16.

const PATHS = {
  alert: 'M8 2.2 14.3 13.3H1.7ZM8 6.5v3M8 11.4v.1',
  check: 'm3 8.5 3.2 3.2L13 4.8',
  chevron: 'm6 3.5 4.5 4.5L6 12.5',
  cross: 'm4 4 8 8M12 4l-8 8',
  down: 'm3.5 6 4.5 4.5L12.5 6',
  download: 'M8 2.5v8M4.7 7.3 8 10.6l3.3-3.3M2.5 13.5h11',
  file: 'M3.5 1.8h6l3 3v9.4h-9ZM9.3 2v3h3',
  key: 'M7.5 8.5 13.5 2.5M11.5 4.5l2 2M8.3 10.8a3 3 0 1 1-6 0 3 3 0 0 1 6 0',
  link: 'm6.3 9.7 3.4-3.4M7.3 4.2l1-1a3.1 3.1 0 0 1 4.5 4.5l-1 1M8.7 11.8l-1 1a3.1 3.1 0 0 1-4.5-4.5l1-1',
  moon: 'M13.5 9.7A5.8 5.8 0 0 1 6.3 2.5a5.8 5.8 0 1 0 7.2 7.2',
  pencil: 'm10.5 2.8 2.7 2.7-7.6 7.6-3.3.6.6-3.3ZM9 4.3l2.7 2.7',
  search: 'm10.5 10.5 3.3 3.3M11.8 7a4.8 4.8 0 1 1-9.6 0 4.8 4.8 0 0 1 9.6 0',
  sun: 'M10.7 8a2.7 2.7 0 1 1-5.4 0 2.7 2.7 0 0 1 5.4 0M8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7',
  trash: 'M2.5 4.3h11M6 4V2.3h4V4M4 4.5l.6 9.2h6.8l.6-9.2',
  up: 'm3.5 10 4.5-4.5 4.5 4.5',
  upload: 'M8 10.6v-8M4.7 5.8 8 2.5l3.3 3.3M2.5 10.5v3h11v-3',
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const namespace = 'http://www.w3.org/2000/svg';
  const svg = document.createElementNS(namespace, 'svg');
  svg.setAttribute('viewBox', '0 0 16 16');
  svg.setAttribute('class', 'icon');
  svg.setAttribute('aria-hidden', 'true');
  svg.appendChild(document.createElementNS(namespace, 'path')).setAttribute('d', PATHS[name]);
  return svg;
}
