"""Venue-independent record types, the `Venue` protocol and the operations on them."""
