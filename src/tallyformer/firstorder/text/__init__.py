"""Reading and writing `.fo` files."""
