"""What the calls of each library mean."""
