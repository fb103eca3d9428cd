// Builds elements. A string always becomes a text node, so no name can turn into markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {string | number | boolean | undefined | ((event: any) => unknown)} Attribute */

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, Attribute>} [attributes] Or just the class. A function listens to
 *   the event of its name.
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  const all = typeof attributes === 'string' ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(all)) {
    if (typeof value === 'function') {
      element.addEventListener(name, value);
    } else if (name.startsWith('aria-') && value !== undefined) {
      element.setAttribute(name, String(value));
    } else if (value || value === 0) {
      element.setAttribute(name, value === true ? '' : String(value));
    }
  }
  element.append(...present(children));
  return element;
}

/**
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...present(children));
}

/**
 * Sets custom properties, as in `--share`. The security policy forbids the style attribute.
 * @template {HTMLElement} Styled
 * @param {Styled} element
 * @param {Record<string, number>} properties
 */
export function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) {
    element.style.setProperty(`--${name}`, String(value));
  }
  return element;
}

/** @param {string} id Of an element in index.html. */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} text Lowers ASCII alone, as the daemon's search does. */
export const folded = (text) => text.replace(/[A-Z]+/g, (run) => run.toLowerCase());

/**
 * @param {string} text
 * @param {string} search
 * @returns {Child[]} The text, with the first occurrence marked.
 */
export function marked(text, search) {
  const start = search ? folded(text).indexOf(folded(search)) : -1;
  if (start < 0) return [text];
  const end = start + search.length;
  return [text.slice(0, start), h('mark', {}, text.slice(start, end)), text.slice(end)];
}

/**
 * A listener that runs the action under the key's name, if there is one.
 * @param {Record<string, (event: KeyboardEvent) => unknown>} actions
 * @returns {(event: KeyboardEvent) => void}
 */
export const onKeys = (actions) => (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !(event.key in actions)) return;
  event.preventDefault();
  actions[event.key](event);
};
