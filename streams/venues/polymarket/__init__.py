"""The Polymarket connector: the Gamma, Data and CLOB APIs, and the real-time data socket."""
