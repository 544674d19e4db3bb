"""The one path that every request takes. Higher layers write through `Engine.transact`."""
