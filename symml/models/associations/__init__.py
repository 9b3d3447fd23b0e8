"""Frequent itemsets and association rules as a knowledge base."""
