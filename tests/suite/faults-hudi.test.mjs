import { testFaults } from './faults.mjs'

testFaults('hudi')
