"""A stand-in for Azure ML on loopback, which the real SDK talks to over HTTPS.

It shows what the SDK and retrainer do. It cannot show what Azure does: docs/azure-assumptions.md lists
what it takes for granted.
"""
