// Without a top-level await, which CommonJS lacks.
import * as lakelet from 'lakelet'
import { outcome, scenario } from './scenario.js'

outcome(scenario(lakelet, JSON.parse(process.argv[2]))).then(result => console.log(JSON.stringify(result)))
