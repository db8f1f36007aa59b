import * as lakelet from 'lakelet/read'
import { reading } from './reading.js'
import { outcome } from './scenario.js'

export default {
  fetch: async request => Response.json(await outcome(reading(lakelet, await request.json()))),
}
