"""The login, the SDK's clients, blob storage, and their errors."""
