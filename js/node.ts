// The entry point for Node, Deno and Bun, which have a file system.
import { setLoader } from './engine/index.js'
import { enableFileSystem } from './storage/node.js'
import { readWasmFile } from './wasm-file.js'

setLoader(async () => WebAssembly.compile(readWasmFile()))
enableFileSystem()

export * from './api.js'
