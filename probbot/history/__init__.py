"""Historical and simulated events.

The top-level modules import no subpackage. Each subpackage imports only those before it:
`formats`, `cells`, `files`, `importers`. `simulate` imports none of them.
"""
