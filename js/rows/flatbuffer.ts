// Follows the offsets of a FlatBuffer, in which Arrow keeps its metadata. Positions count from the view's start.

/** Where the offset that is stored at `at` points. */
export const follow = (view: DataView, at: number) => at + view.getUint32(at, true)

/** Where a table stores its field number `index`, or 0 if it leaves that out. */
export function fieldOf(view: DataView, table: number, index: number): number {
  const vtable = table - view.getInt32(table, true)
  const slot = 4 + 2 * index
  const offset = slot < view.getUint16(vtable, true) ? view.getUint16(vtable + slot, true) : 0
  return offset && table + offset
}
