import assert from 'node:assert/strict'
import { test } from 'node:test'
import { graphFaults, importFaults } from '../../scripts/lib/imports.mjs'

const ORDER = ['error', 'model', 'format', 'ops', 'table', 'wasm']
const faults = (file, source) => importFaults(file, source, ORDER)

test('an import of a later module is found, however it is spelled', () => {
  const spellings = [
    'use crate::ops::scan;',
    'use crate::{error::{Error, Result as R}, ops::{self, scan}};',
    'fn f() { crate::ops::scan() }',
    'use super::super::ops::*;',
    `const Q: char = '"'; use crate::ops; const S: &str = "";`,
  ]
  for (const source of spellings) {
    assert.deepEqual(
      faults('model/types.rs', source),
      ['src/model/types.rs uses ops, which src/lib.rs declares later'],
      source,
    )
  }
})

test('only table names a format, and only wasm touches JavaScript', () => {
  assert.match(faults('format/delta/mod.rs', 'use super::hudi::Timeline;').join(), /format::hudi/)
  assert.match(faults('ops/scan.rs', 'use crate::format::{delta, Format};').join(), /format::delta/)
  assert.match(faults('model/mod.rs', 'js_sys::Date::now()').join(), /JavaScript/)
  assert.match(faults('store/http.rs', 'use web_sys::Request;').join(), /JavaScript/)
  assert.deepEqual(faults('table/mod.rs', 'use crate::format::{delta, hudi};'), [])
  assert.deepEqual(faults('format/delta/log.rs', 'use crate::format::delta::actions; use super::*;'), [])
})

test('comments, strings and tests may name anything', () => {
  const source = '// crate::ops\nconst S: &str = "crate::ops";\n#[cfg(test)]\nmod tests { use crate::table; }'
  assert.deepEqual(faults('error.rs', source), [])
})

const faultsAmong = sources => graphFaults(new Map(Object.entries(sources)))

test('a circle in a format is found, also through a module that only re-exports', () => {
  const sources = {
    'format/hudi/plan.rs': 'use super::log::Block; struct Plan;',
    'format/hudi/log/mod.rs':
      'mod block;\n#[cfg(feature = "x")]\nmod scan;\npub use block::Block;\npub use scan::Scan;',
    'format/hudi/log/block.rs': 'pub struct Block;',
    'format/hudi/log/scan.rs': 'use crate::format::hudi::plan::Plan; pub struct Scan;',
  }
  assert.deepEqual(faultsAmong(sources), [])
  assert.deepEqual(faultsAmong({ ...sources, 'format/hudi/log/block.rs': 'fn f() { super::Scan::new() }' }), [
    'src/format/hudi/ has a circle of imports: plan.rs > log/block.rs > log/scan.rs > plan.rs',
  ])
})

test('a module with code of its own can be part of a circle', () => {
  const sources = {
    'format/delta/mod.rs': 'mod log;\nconst FOLDER: u8 = 0; fn open() { log::list() }',
    'format/delta/log.rs': 'use super::FOLDER; fn list() {}',
  }
  assert.match(faultsAmong(sources).join(), /mod.rs > log.rs > mod.rs/)
})

test('a reader may not import a writer, even behind the feature', () => {
  const writers = { 'format/delta/write/stats.rs': 'struct Stats;', 'commit/mod.rs': 'struct Txn;' }
  const faultsOf = (file, source) => faultsAmong({ ...writers, [file]: `${source} fn f() {}` })
  const gated = '#[cfg(feature = "write")]\nuse super::write::stats::Stats;'
  assert.deepEqual(faultsOf('format/delta/log.rs', gated), [
    'src/format/delta/log.rs is a reader, and imports the writer src/format/delta/write/stats.rs',
  ])
  assert.match(faultsOf('query/scan.rs', 'use crate::commit::Txn;').join(), /imports the writer/)
  assert.deepEqual(faultsOf('format/delta/mod.rs', 'mod write;\nuse write::stats::Stats;'), [])
  assert.deepEqual(faultsOf('table/mod.rs', 'use crate::commit::Txn;'), [])
})
