import { testFaults } from './faults.mjs'

testFaults('iceberg')
