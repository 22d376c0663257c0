"""One model for every distribution that PyMC exports.

Each entry builds the likelihood from ``m``, a real number per row, and ``s``, a positive scalar.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from tests.helpers import evaluate

exp, sigmoid = pt.exp, pm.math.sigmoid
COV = np.array([[1.0, 0.3, 0.0], [0.3, 1.5, -0.2], [0.0, -0.2, 0.8]])
RING = np.ones((3, 3)) - np.eye(3)


def vector(m):
    return m[:, None] * np.array([1.0, -1.0, 0.5])


def simplex(m):
    return pm.math.softmax(vector(m), axis=-1)


def cuts(s):
    return pt.stack([-s, s])


def shifted_exponential(m, s, size):
    return m + pm.Exponential.dist(s, size=size)


def hyperbolic_secant(value, m, s):
    return -pt.log(2 * s) - pt.log(pt.cosh(np.pi / 2 * (value - m) / s))


REAL = [-0.4, 0.3, 1.7]
POSITIVE = [0.4, 1.3, 2.7]
UNIT = [0.1, 0.5, 0.85]
COUNT = [0, 2, 4]
ZERO_OR_POSITIVE = [0.0, 1.3, 2.7]
VECTORS = [[0.1, -0.5, 0.4], [1.0, 0.2, -1.2], [-0.3, 0.0, 0.3]]
SHARES = [[0.2, 0.3, 0.5], [0.1, 0.8, 0.1], [0.6, 0.3, 0.1]]
TALLIES = [[1, 2, 3], [0, 6, 0], [2, 2, 2]]

SCALAR = {
    "AsymmetricLaplace": (lambda m, s: dict(kappa=s, mu=m, b=1.5), REAL),
    "Bernoulli": (lambda m, s: dict(logit_p=m * s), [0, 1, 1]),
    "Beta": (lambda m, s: dict(mu=sigmoid(m), nu=6 * s), UNIT),
    "BetaBinomial": (lambda m, s: dict(n=7, alpha=exp(m), beta=s), COUNT),
    "Binomial": (lambda m, s: dict(n=7, logit_p=m), COUNT),
    "Categorical": (lambda m, s: dict(logit_p=vector(m)), [0, 1, 2]),
    "Cauchy": (lambda m, s: dict(alpha=m, beta=s), REAL),
    "Censored": (
        lambda m, s: dict(dist=pm.Normal.dist(m, s), lower=-0.5, upper=1.0),
        [-0.5, 0.3, 1.0],
    ),
    "Censored count": (
        lambda m, s: dict(dist=pm.Poisson.dist(exp(m + 1)), lower=None, upper=4),
        COUNT,
    ),
    "Censored Weibull": (
        lambda m, s: dict(
            dist=pm.Weibull.dist(s + 1, exp(m)), lower=None, upper=np.array([3, 1.3, 4])
        ),
        POSITIVE,
    ),
    "ChiSquared": (lambda m, s: dict(nu=2 + exp(m)), POSITIVE),
    "CustomDist": (lambda m, s: ((m, s), dict(logp=hyperbolic_secant)), REAL),
    "CustomDist from a graph": (
        lambda m, s: ((m, s), dict(dist=shifted_exponential)),
        [1.0, 1.3, 2.7],
    ),
    "DensityDist": (lambda m, s: ((m, s), dict(logp=hyperbolic_secant)), REAL),
    "DiscreteUniform": (lambda m, s: dict(lower=0, upper=pt.ceil(4 + 3 * exp(m))), COUNT),
    "DiscreteWeibull": (lambda m, s: dict(q=sigmoid(m + 1), beta=s + 0.5), COUNT),
    "ExGaussian": (lambda m, s: dict(mu=m, sigma=s, nu=1.5), REAL),
    "Exponential": (lambda m, s: dict(lam=exp(m)), POSITIVE),
    "Gamma": (lambda m, s: dict(mu=exp(m), sigma=s / 2), POSITIVE),
    "Geometric": (lambda m, s: dict(p=sigmoid(m)), [1, 2, 5]),
    "Gumbel": (lambda m, s: dict(mu=m, beta=s), REAL),
    "HalfCauchy": (lambda m, s: dict(beta=exp(m)), POSITIVE),
    "HalfNormal": (lambda m, s: dict(sigma=exp(m)), POSITIVE),
    "HalfStudentT": (lambda m, s: dict(nu=5 + s, sigma=exp(m)), POSITIVE),
    "HurdleGamma": (lambda m, s: dict(psi=sigmoid(m), alpha=s + 1, beta=2.0), ZERO_OR_POSITIVE),
    "HurdleLogNormal": (lambda m, s: dict(psi=sigmoid(s), mu=m, sigma=s / 2), ZERO_OR_POSITIVE),
    "HurdleNegativeBinomial": (lambda m, s: dict(psi=sigmoid(s), mu=exp(m), alpha=s), COUNT),
    "HurdlePoisson": (lambda m, s: dict(psi=sigmoid(s), mu=exp(m)), COUNT),
    "HyperGeometric": (lambda m, s: dict(N=20, k=pt.ceil(5 + exp(m)), n=6), COUNT),
    "InverseGamma": (lambda m, s: dict(alpha=4 + s, beta=3 * exp(m)), POSITIVE),
    "Kumaraswamy": (lambda m, s: dict(a=1 + exp(m), b=1 + s), UNIT),
    "Laplace": (lambda m, s: dict(mu=m, b=s), REAL),
    "LogNormal": (lambda m, s: dict(mu=m, sigma=s / 2), POSITIVE),
    "Lognormal": (lambda m, s: dict(mu=m, tau=4 * s), POSITIVE),
    "Logistic": (lambda m, s: dict(mu=m, s=s), REAL),
    "LogitNormal": (lambda m, s: dict(mu=m, sigma=s), UNIT),
    "Mixture": (
        lambda m, s: dict(
            w=[0.25, 0.75], comp_dists=[pm.Normal.dist(m, s), pm.StudentT.dist(6, mu=-m)]
        ),
        REAL,
    ),
    "Mixture of counts": (
        lambda m, s: dict(w=simplex(m), comp_dists=pm.Poisson.dist(s * np.array([1.0, 3, 9]))),
        COUNT,
    ),
    "Moyal": (lambda m, s: dict(mu=m, sigma=s), REAL),
    "NegativeBinomial": (lambda m, s: dict(mu=exp(m), alpha=s), COUNT),
    "NegativeBinomial by p": (lambda m, s: dict(p=sigmoid(m), n=s), COUNT),
    "Normal": (lambda m, s: dict(mu=m, sigma=s), REAL),
    "NormalMixture": (lambda m, s: dict(w=[0.25, 0.25, 0.5], mu=3 * vector(m), sigma=s), REAL),
    "OrderedLogistic": (lambda m, s: dict(eta=m, cutpoints=cuts(s)), [0, 1, 2]),
    "OrderedProbit": (lambda m, s: dict(eta=m, cutpoints=cuts(s)), [0, 1, 2]),
    "Pareto": (lambda m, s: dict(alpha=5 + exp(m), m=0.25), POSITIVE),
    "Poisson": (lambda m, s: dict(mu=s * exp(m)), COUNT),
    "Rice": (lambda m, s: dict(nu=exp(m), sigma=s), POSITIVE),
    "SkewNormal": (lambda m, s: dict(mu=m, sigma=s, alpha=2.0), REAL),
    "SkewStudentT": (lambda m, s: dict(a=4.0, b=6.0, mu=m, sigma=s), REAL),
    "StudentT": (lambda m, s: dict(nu=5 + s, mu=m, sigma=s), REAL),
    "Triangular": (lambda m, s: dict(lower=-2.0, c=pt.tanh(m), upper=3.0), REAL),
    "Truncated": (
        lambda m, s: dict(dist=pm.Gamma.dist(1 + exp(m), s), lower=0.25, upper=3.0),
        POSITIVE,
    ),
    "Truncated count": (lambda m, s: dict(dist=pm.Poisson.dist(exp(m)), lower=1), [1, 2, 5]),
    "TruncatedNormal": (lambda m, s: dict(mu=m, sigma=s, lower=0.25), POSITIVE),
    "Uniform": (lambda m, s: dict(lower=m - 3, upper=2 + s), REAL),
    "VonMises": (lambda m, s: dict(mu=m, kappa=3 * s), REAL),
    "Wald": (lambda m, s: dict(mu=exp(m), lam=3 * s), POSITIVE),
    "Wald with a shift": (lambda m, s: dict(mu=exp(m), lam=3 * s, alpha=0.25), POSITIVE),
    "Weibull": (lambda m, s: dict(alpha=1 + s, beta=exp(m)), POSITIVE),
    "ZeroInflatedBinomial": (lambda m, s: dict(psi=sigmoid(s), n=7, p=sigmoid(m)), COUNT),
    "ZeroInflatedNegativeBinomial": (lambda m, s: dict(psi=sigmoid(s), mu=exp(m), alpha=s), COUNT),
    "ZeroInflatedPoisson": (lambda m, s: dict(psi=sigmoid(s), mu=exp(m)), COUNT),
}


def start(m):
    return pm.Normal.dist(m, 1.0)


def vector_start(m):
    return pm.MvNormal.dist(vector(m), COV)


SERIES = np.cumsum([VECTORS] * 2, axis=0).transpose(1, 0, 2)
MULTIVARIATE = {
    "AR": (
        lambda m, s: dict(rho=pt.tanh(m)[:, None], sigma=s, init_dist=pm.Normal.dist()),
        VECTORS,
    ),
    "CAR": (lambda m, s: dict(mu=vector(m), W=RING, alpha=0.5, tau=s), VECTORS),
    "Dirichlet": (lambda m, s: dict(a=5 * s * simplex(m)), SHARES),
    "DirichletMultinomial": (lambda m, s: dict(n=6, a=5 * s * simplex(m)), TALLIES),
    "EulerMaruyama": (
        lambda m, s: dict(
            dt=0.5, sde_fn=lambda x, a, b: (a * x, b), sde_pars=(m, s), init_dist=pm.Normal.dist()
        ),
        VECTORS,
    ),
    "GaussianRandomWalk": (lambda m, s: dict(mu=m, sigma=s, init_dist=pm.Normal.dist()), VECTORS),
    "ICAR": (lambda m, s: dict(W=RING.astype(int), sigma=s), VECTORS[0]),
    "MatrixNormal": (
        lambda m, s: dict(mu=m[0] * np.ones((3, 3)), rowcov=s * COV, colcov=COV),
        VECTORS,
    ),
    "Mixture of vectors": (
        lambda m, s: dict(
            w=[0.25, 0.75], comp_dists=[vector_start(m), pm.MvNormal.dist(-vector(m), s * COV)]
        ),
        VECTORS,
    ),
    "Multinomial": (lambda m, s: dict(n=6, p=simplex(m)), TALLIES),
    "MvGaussianRandomWalk": (
        lambda m, s: dict(mu=vector(m), cov=s * COV, init_dist=vector_start(m)),
        SERIES,
    ),
    "MvNormal": (lambda m, s: dict(mu=vector(m), cov=s * COV), VECTORS),
    "MvNormal by tau": (lambda m, s: dict(mu=vector(m), tau=s * COV), VECTORS),
    "MvNormal by chol": (
        lambda m, s: dict(mu=vector(m), chol=s * np.linalg.cholesky(COV)),
        VECTORS,
    ),
    "MvStudentT": (lambda m, s: dict(nu=5 + s, mu=vector(m), scale=s * COV), VECTORS),
    "MvStudentTRandomWalk": (
        lambda m, s: dict(nu=6, mu=vector(m), scale=s * COV, init_dist=vector_start(m)),
        SERIES,
    ),
    "OrderedMultinomial": (lambda m, s: dict(eta=m, cutpoints=cuts(s), n=6), TALLIES),
    "RandomWalk": (
        lambda m, s: dict(init_dist=start(m), innovation_dist=pm.Laplace.dist(m, s)),
        VECTORS,
    ),
    "Wishart": (lambda m, s: dict(nu=5, V=s * COV), COV),
    "ZeroSumNormal": (lambda m, s: dict(sigma=exp(m)[:, None]), np.array(VECTORS)),
}

DENSITY_ONLY = {
    "DiracDelta": (lambda m, s: dict(c=pt.floor(m) * 0 + 1.0), [1.0, 1.0, 2.0]),
    "LKJCorr": (lambda m, s: dict(n=3, eta=2.0), None),
}
REFUSED = {
    "PolyaGamma": (lambda m, s: dict(h=s, z=m), POSITIVE),
    "Interpolated": (
        lambda m, s: dict(x_points=np.array([-1.0, 0, 2]), pdf_points=np.array([0.2, 1, 0.1])),
        REAL,
    ),
    "GARCH11": (lambda m, s: dict(omega=exp(m), alpha_1=0.25, beta_1=0.5, initial_vol=s), VECTORS),
    "KroneckerNormal": (
        lambda m, s: dict(mu=m[0] * np.ones(6), covs=[COV, s * COV[:2, :2]]),
        SERIES.reshape(3, 6),
    ),
    "StickBreakingWeights": (lambda m, s: dict(alpha=exp(m), K=2), SHARES),
    "Flat": (lambda m, s: {}, REAL),
    "HalfFlat": (lambda m, s: {}, POSITIVE),
    "Simulator": (lambda m, s: ((lambda rng, m, size: rng.normal(m, size=size), m), {}), REAL),
}
NOT_LIKELIHOODS = {
    "Continuous", "Discrete", "Distribution", "SymbolicRandomVariable",  # Base classes.
    "LKJCholeskyCov", "WishartBartlett",  # Priors that return Deterministics.
}  # fmt: skip
ALL = SCALAR | MULTIVARIATE | DENSITY_ONLY | REFUSED


def build(name):
    """The model of one entry, and its observed values."""
    arguments, observed = ALL[name]
    with pm.Model() as model:
        x = pm.Data("x", [-0.8, 0.1, 0.9])
        given = arguments(pm.Normal("a") + pm.Normal("b") * x, pm.HalfNormal("s"))
        args, kwargs = given if isinstance(given, tuple) else ((), given)
        if observed is None:
            observed = evaluate(pm.LKJCorr.dist(n=3, eta=2))[0]
        getattr(pm, name.split()[0])("y", *args, **kwargs, observed=np.asarray(observed))
    return model, np.asarray(observed)
