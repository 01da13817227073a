"""The HTTP API and the web page: read-only processes that follow the store and answer queries."""
