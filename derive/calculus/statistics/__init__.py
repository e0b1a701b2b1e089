"""Inference for models: Fisher information, the moments of an estimator, and posteriors."""
