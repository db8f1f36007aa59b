// What every runtime does with `lakelet/read`: read another engine's table, and fail to change it.
export async function reading({ openTable, sql }, { source, storage }) {
  const table = await openTable(source, { storage })
  const rows = await table.scan({ filter: sql`city = ${'Tromsø'}`, json: true }).toArray()
  return { rows, deleting: await table.delete('id = 0').catch(error => error.code) }
}
