"""The models that the language can express: prediction and inference, but no training."""
