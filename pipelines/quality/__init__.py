"""Quality control: whether a labelled cloud is like what its model was trained on."""
