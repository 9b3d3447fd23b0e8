"""What an editor shows about source text, independent of the language server protocol."""
