// The hosts of Azure Blob Storage and OneLake. `src/store/http/azure.rs` has the rules of their requests.

const ONELAKE = /\.fabric\.microsoft\.com$/

/** The public and sovereign clouds, private links, accounts in DNS zones, and OneLake with its regional hosts. */
const HOSTS = [
  /^[\w-]+(\.privatelink)?\.(blob|dfs)\.core\.(windows\.net|chinacloudapi\.cn|usgovcloudapi\.net)$/,
  /^[\w-]+\.z\d+\.(blob|dfs)\.storage\.azure\.net$/,
  /^[\w-]+(\.z\w+)?\.(blob|dfs|onelake)\.fabric\.microsoft\.com$/,
]

export const isAzureHost = (host: string) => HOSTS.some(pattern => pattern.test(host))

/** OneLake has answered `startFrom` with an empty listing where a workspace is addressed by its name. */
export const mishandlesStart = (origin: string) => ONELAKE.test(origin)
