import * as lakelet from 'lakelet/read'
import { reading } from './reading.js'
import { outcome } from './scenario.js'

const settings = await (await fetch('/settings')).json()
await fetch('/report', { method: 'POST', body: JSON.stringify(await outcome(reading(lakelet, settings))) })
