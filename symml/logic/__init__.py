"""The knowledge base language: its abstract syntax, parser, static checks and printer."""
