"""Forward chaining: fixpoints of vectorized joins."""
