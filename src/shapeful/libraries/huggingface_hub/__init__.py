"""Where Hugging Face's downloads are kept."""
