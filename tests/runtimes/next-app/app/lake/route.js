import * as lakelet from 'lakelet'
import { outcome, scenario } from '../../scenario.js'

export async function POST(request) {
  return Response.json(await outcome(scenario(lakelet, await request.json())))
}
