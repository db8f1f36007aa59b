// Thrift's compact protocol as plain data, for tests that make a Parquet footer as another writer would.
//
//   const footer = decodeStruct(bytes)       // { 1: { kind: Kind.i32, value: 2n }, 4: { kind: Kind.list, … }, … }
//   footer[6] = binary('another writer')
//   encodeStruct(footer)
//
// A list is `{ kind, item, value: [...] }`. The value of any other kind than those below is its encoded bytes.

export const Kind = { true: 1, false: 2, byte: 3, i16: 4, i32: 5, i64: 6, binary: 8, list: 9, map: 11, struct: 12 }
const isInteger = kind => kind >= Kind.i16 && kind <= Kind.i64

export const i32 = value => ({ kind: Kind.i32, value: BigInt(value) })
export const i64 = value => ({ kind: Kind.i64, value: BigInt(value) })
export const binary = value => ({ kind: Kind.binary, value: Buffer.from(value) })
export const struct = value => ({ kind: Kind.struct, value })
export const list = (item, value) => ({ kind: Kind.list, item, value })

export function decodeStruct(bytes) {
  let at = 0
  function take(length) {
    at += length
    return bytes.subarray(at - length, at)
  }
  function varint() {
    const byte = BigInt(bytes[at++])
    return byte < 128n ? byte : byte - 128n + (varint() << 7n)
  }
  function signed() {
    const zigzag = varint()
    return (zigzag >> 1n) ^ -(zigzag & 1n)
  }
  function read(kind) {
    if (isInteger(kind)) return { kind, value: signed() }
    if (kind === Kind.binary) return binary(take(Number(varint())))
    if (kind === Kind.struct) return struct(fields())
    if (kind !== Kind.list) return { kind, value: take(kind === Kind.byte ? 1 : 0) }
    const header = bytes[at++]
    const length = header >> 4 === 15 ? Number(varint()) : header >> 4
    const items = Array.from({ length }, () => read(header & 15).value)
    return list(header & 15, items)
  }
  function fields() {
    const found = {}
    for (let id = 0, header = bytes[at++]; header !== 0; header = bytes[at++]) {
      id = header >> 4 ? id + (header >> 4) : Number(signed())
      found[id] = read(header & 15)
    }
    return found
  }
  return fields()
}

const varint = number => (number < 128n ? [Number(number)] : [Number(number & 127n) + 128, ...varint(number >> 7n)])
const signed = number => varint((number << 1n) ^ (number >> 63n))

function encode({ kind, item, value }) {
  if (isInteger(kind)) return signed(value)
  if (kind === Kind.binary) return [...varint(BigInt(value.length)), ...value]
  if (kind === Kind.struct) return [...encodeStruct(value)]
  if (kind !== Kind.list) return [...value]
  const header = value.length < 15 ? [(value.length << 4) | item] : [0xf0 | item, ...varint(BigInt(value.length))]
  return [...header, ...value.flatMap(each => encode({ kind: item, value: each }))]
}

/** Spells out each field's id, which the protocol allows in place of the distance from the one before. */
export function encodeStruct(fields) {
  const encoded = Object.entries(fields).flatMap(([id, field]) => [field.kind, ...signed(BigInt(id)), ...encode(field)])
  return Buffer.from([...encoded, 0])
}
