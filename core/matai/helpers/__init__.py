"""Helpers for plugins, by topic. They are provisional: a release may change them."""
