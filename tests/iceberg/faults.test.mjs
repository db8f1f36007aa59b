import { sweepEveryWrite } from '../suite/faults.mjs'

await sweepEveryWrite('iceberg')
