// The build makes `read-glue.js` for the binary without writers, as it makes `glue.js` for the full one.
export { createGlue } from './glue.js'
