def refuse_gaps(model): pass
