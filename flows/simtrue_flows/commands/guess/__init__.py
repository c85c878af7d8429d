"""Lines for `params.yaml`, guessed from a model and the names of columns. `init` and `import` share them."""
