// The types that follow from a table's row type. They exist only for the compiler: nothing checks them at run time.
import type { Sql } from './sql.js'

/** One row, by column name. */
export type Row = Record<string, unknown>

/** The row type of a table that was opened without one. A typed table may be used where such a table is due. */
// biome-ignore lint/suspicious/noExplicitAny: only `any` is assignable to and from every row type
export type Untyped = any

/** `Typed` if the row type names its columns, and else `Otherwise`. */
type IfTyped<R, Typed, Otherwise> = string extends keyof R ? Otherwise : Typed

/** The objects that are no structs. */
type Leaf = Date | Uint8Array | readonly unknown[] | ReadonlyMap<unknown, unknown>

/** `Depth` grows with each struct, which ends the search in a type that contains itself. */
type FieldPath<T, Depth extends unknown[]> = T extends Leaf
  ? never
  : T extends object
    ? Depth['length'] extends 5
      ? never
      : { [K in keyof T & string]: K | `${K}.${FieldPath<T[K], [...Depth, K]>}` }[keyof T & string]
    : never

/** A column's name, or the path to a field of a struct, such as `address.city`. */
export type ColumnName<R> = string & IfTyped<R, FieldPath<R, []>, string>

/** What follows `K.` in the paths that start so. */
type Below<Path, K> = Path extends `${K & string}.${infer Rest}` ? Rest : never

type Picked<T, Path> = T extends object
  ? {
      [K in keyof T as K extends Path ? K : [Below<Path, K>] extends [never] ? never : K]: K extends Path
        ? T[K]
        : Picked<T[K], Below<Path, K>>
    }
  : T

/** A value as `json: true` gives it. NaN and the infinities come as strings, though their type stays `number`. */
export type Json<T> = T extends bigint | Date | Uint8Array
  ? string
  : T extends ReadonlyMap<infer K, infer V>
    ? [Json<K>, Json<V>][]
    : T extends object
      ? { [K in keyof T]: Json<T[K]> }
      : T

/** The row that a read gives, by its options `columns` and `json`. `Columns` is `never` for all of them. */
export type RowRead<R, Columns = never, AsJson = false> = IfTyped<
  R,
  Formatted<[Columns] extends [never] ? R : Picked<R, Columns>, AsJson>,
  Row
>

type Formatted<R, AsJson> = AsJson extends true ? Json<R> : R

/** What `table.changes` adds to each row. */
export interface ChangeColumns {
  _change_type: 'insert' | 'delete' | 'update_preimage' | 'update_postimage'
  _commit_version: string
  _commit_timestamp: Date
}

/** The row that `table.changes` gives. */
export type ChangeRead<R, Columns = never, AsJson = false> = IfTyped<
  R,
  RowRead<R & ChangeColumns, [Columns] extends [never] ? never : Columns | keyof ChangeColumns, AsJson>,
  Row
>

/** An item of `orderBy`. Literal text must start with a column's name or hold a parenthesis, which catches a slip. */
export type OrderItem<R, Text> = string extends Text
  ? Text | Sql
  : Text extends `${ColumnName<R>}${'' | ` ${string}`}` | `${string}${'(' | '"' | '`' | '*' | '/' | '+' | '-'}${string}`
    ? Text | Sql
    : ColumnName<R> | Sql

type NullableKey<R> = { [K in keyof R]: null extends R[K] ? K : never }[keyof R]

/** A row that is written. It may leave out the columns that take null. */
export type NewRow<R> = object & IfTyped<R, Omit<R, NullableKey<R>> & Partial<R>, object>

/** A row that may leave out any column. */
export type PartialRow<R> = object & IfTyped<R, Partial<R>, object>

type ValueAt<T, Path> = T extends object
  ? Path extends keyof T
    ? T[Path]
    : Path extends `${infer K extends keyof T & string}.${infer Rest}`
      ? ValueAt<T[K], Rest>
      : never
  : never

/** Maps a column to a value or to a `sql` expression. */
export type Assignments<R> = IfTyped<R, { [Path in FieldPath<R, []>]?: ValueAt<R, Path> | Sql }, Row>
