"""The endpoint of the remote protocol, version 1."""
