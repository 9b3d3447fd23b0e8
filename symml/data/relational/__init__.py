"""First-order data: examples with background knowledge, from logic files or related tables."""
