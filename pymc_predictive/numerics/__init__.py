"""Array numerics that know nothing of models or labels."""
