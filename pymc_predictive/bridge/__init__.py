"""All knowledge of PyMC, PyTensor and ArviZ: a model and trace in, programs and draws out."""
