// The part of a call tree that has been fetched, and which of it is open. It finds the node in any
// row without knowing the rows before it, so a million siblings cost only those in sight.

export class Item {
  /**
   * @param {TreeNode} node
   * @param {Item} [parent]
   */
  constructor(node, parent) {
    this.node = node;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.isOpen = false;
    /** @type {Map<number, Item>} By position. */
    this.children = new Map();
    /** @type {Item[]} By position. */
    this.openChildren = [];
    /** The rows below it, if it is open. */
    this.rows = node.child_count;
  }

  /** @param {boolean} isOpen */
  setOpen(isOpen) {
    const { parent } = this;
    if (!parent || isOpen === this.isOpen || !this.node.child_count) return;
    this.isOpen = isOpen;
    parent.openChildren = isOpen
      ? [...parent.openChildren, this].sort((a, b) => a.node.index - b.node.index)
      : parent.openChildren.filter((child) => child !== this);
    const change = isOpen ? this.rows : -this.rows;
    /** @type {Item | undefined} */
    let above = parent;
    for (; above; above = above.isOpen ? above.parent : undefined) above.rows += change;
  }

  /** @returns {number} Its row, once all above it are open. */
  row() {
    let row = -1;
    /** @type {Item} */
    let item = this;
    for (; item.parent; item = item.parent) {
      row += item.node.index + 1;
      for (const sibling of item.parent.openChildren) {
        if (sibling.node.index < item.node.index) row += sibling.rows;
      }
    }
    return row;
  }
}

export class Outline {
  /** @param {TreeNode} root It has no row. */
  constructor(root) {
    this.root = new Item(root);
    this.root.isOpen = true;
    this.items = new Map([[root.id, this.root]]);
  }

  /**
   * @param {TreeNode} node Its parent has been added.
   * @returns {Item}
   */
  add(node) {
    const known = this.items.get(node.id);
    if (known) return known;
    const item = new Item(node, this.items.get(node.parent ?? 0));
    item.parent?.children.set(node.index, item);
    this.items.set(node.id, item);
    return item;
  }

  /**
   * @param {number} row
   * @returns {{parent: Item, index: number, item?: Item}} Without an item if it is not fetched yet.
   */
  at(row) {
    let [parent, rest] = [this.root, row];
    for (let next = 0; next < parent.openChildren.length;) {
      const open = parent.openChildren[next++];
      if (rest <= open.node.index) break;
      if (rest <= open.node.index + open.rows) [parent, rest, next] = [open, rest - open.node.index - 1, 0];
      else rest -= open.rows;
    }
    return { parent, index: rest, item: parent.children.get(rest) };
  }

  closeAll() {
    for (const item of this.items.values()) item.setOpen(false);
  }
}
