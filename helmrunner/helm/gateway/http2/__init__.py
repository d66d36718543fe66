"""The server side of HTTP/2, as far as the gateway needs it: no push, priorities or trailers.

Helm writes all objects of a kind at once. Over HTTP/1.1 each of those requests would take a
connection, with an open file at both ends and 600 KiB of buffers at ours.
"""
