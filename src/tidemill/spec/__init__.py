"""The definitions that users write, and the project files that hold them."""
