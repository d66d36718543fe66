"""One module for each Helm action. `base` has what runs around all of them."""
