"""The interpreter that runs a program on symbols. It knows no library."""
