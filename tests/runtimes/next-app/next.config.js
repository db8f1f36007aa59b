// lakelet needs no setting. These are for the test.
export default {
  // Also writes the folder that a container or a serverless host would get.
  output: 'standalone',
  // Keeps a build from asking the registry for a newer Next.js.
  experimental: { agentUpgrade: false },
}
