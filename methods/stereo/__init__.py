"""From photos with known poses to a dense, upright cloud."""
