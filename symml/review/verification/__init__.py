"""Running exports, and comparing their predictions with the model's."""
