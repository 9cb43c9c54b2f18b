"""One module of cases per area. Private modules hold the machinery that measures them."""
