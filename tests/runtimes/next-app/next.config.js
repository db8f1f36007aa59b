// lakelet needs no setting. This one also writes the folder that a container or a serverless host would get.
export default { output: 'standalone' }
