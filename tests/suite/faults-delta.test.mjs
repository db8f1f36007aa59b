import { testFaults } from './faults.mjs'

testFaults('delta')
