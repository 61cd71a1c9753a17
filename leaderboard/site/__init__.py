"""The static site. It opens from disk, and asks nothing of any other host."""
