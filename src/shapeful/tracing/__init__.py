"""Running a function on symbols, to get the graph that `fuse` compiles and `export` writes."""
