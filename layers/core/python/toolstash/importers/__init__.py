"""Importers: a description of tools that exist goes in, and ordinary tools come out.

An importer makes an `Offer`, and `selection.select` turns that into an `Import`. Nothing here reads a file or
the network by itself unless its module says so, and no call ever loads this package.
"""
