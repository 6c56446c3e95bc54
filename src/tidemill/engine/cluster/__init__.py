"""The engine beyond one machine.

The database is the authority on everything: who leads, which worker has which step, and how it ended. The broker and
PostgreSQL's notifications only save waiting for the next look, so losing or repeating a message changes nothing.
"""
