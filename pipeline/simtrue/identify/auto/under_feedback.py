def choose(*a): pass
