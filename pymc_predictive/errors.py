"""The exception behind every refusal."""


class PredictiveError(ValueError):
    """The model, trace and data do not determine the answer, or an input is bad.

    The message names the variable, the cause and the way out.

    Examples
    --------
    >>> import pymc_predictive as pp
    >>> issubclass(pp.PredictiveError, ValueError)
    True
    """
