"""What the tokenizers package gives."""
