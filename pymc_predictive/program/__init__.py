"""Array programs: the parameter map as plain data, and the one evaluator that runs it."""
