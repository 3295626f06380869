"""Calls into SciPy and scikit-learn to differentiate: each is a function of one float64 array, `X0`.

They need `enable_dispatch`, or the two libraries' own switches.
"""

import numpy as np
from array_api_compat import array_namespace as ns, device
from scipy import (
    cluster,
    constants,
    differentiate,
    fft,
    integrate,
    interpolate,
    linalg,
    ndimage,
    optimize,
    signal,
    special,
    stats,
)
from scipy.optimize import elementwise
from scipy.spatial.transform import RigidTransform, Rotation
from sklearn import (
    decomposition,
    discriminant_analysis,
    kernel_approximation,
    linear_model,
    metrics,
    mixture,
    naive_bayes,
    pipeline,
    preprocessing,
)
from sklearn.metrics import pairwise

X0 = np.random.default_rng(0).uniform(0.2, 0.9, (24, 3))  # no ties, away from domain edges
_Y0 = np.random.default_rng(1).uniform(0.2, 0.9, (24, 3))


def like(x, data):
    """A constant in the namespace and on the device of x."""
    return ns(x).asarray(np.array(data), device=device(x))


def other(x):
    return like(x, _Y0)


def target(x):
    return like(x, _Y0[:, 0])


def labels(x):
    return like(x, np.arange(24) % 2)


def col(x, j=0):
    return x[:, j]


def re_im(z):
    return ns(z).stack([ns(z).real(z), ns(z).imag(z)])


DIFFERENTIABLE = {
    "special.logsumexp": lambda x: special.logsumexp(x, axis=0),
    "special.logsumexp(b)": lambda x: special.logsumexp(other(x), b=x, axis=0),
    "special.xlogy": lambda x: special.xlogy(x, x + 1.0),
    "special.rel_entr": lambda x: special.rel_entr(x, other(x)),
    "stats.gmean": lambda x: stats.gmean(x),
    "stats.pmean": lambda x: stats.pmean(x, 2.5),
    "stats.moment": lambda x: stats.moment(x, order=3),
    "stats.skew": lambda x: stats.skew(x),
    "stats.variation": lambda x: stats.variation(x),
    "stats.sem": lambda x: stats.sem(x),
    "stats.zscore": lambda x: stats.zscore(x),
    "stats.zmap": lambda x: stats.zmap(other(x), x),
    "stats.gstd": lambda x: stats.gstd(x),
    "stats.kstat": lambda x: stats.kstat(x, 3, axis=0),
    "stats.tmean": lambda x: stats.tmean(x, (0.3, 0.8), axis=0),
    "stats.trim_mean": lambda x: stats.trim_mean(x, 0.1),
    "stats.describe": lambda x: stats.describe(x).variance,
    "stats.circvar": lambda x: stats.circvar(x, axis=0),
    "stats.circstd": lambda x: stats.circstd(x, axis=0),
    "stats.directional_stats": lambda x: stats.directional_stats(x).mean_direction,
    "stats.entropy(qk)": lambda x: stats.entropy(x, other(x)),
    "stats.yeojohnson_llf": lambda x: stats.yeojohnson_llf(0.5, x),
    "stats.quantile": lambda x: stats.quantile(x, 0.3),
    "stats.median_abs_deviation": lambda x: stats.median_abs_deviation(x[1:, :]),
    "fft.fft": lambda x: re_im(fft.fft(x, axis=0)),
    "fft.rfft": lambda x: re_im(fft.rfft(x, axis=0)),
    "fft.fft2": lambda x: re_im(fft.fft2(x)),
    "fft.fftshift": lambda x: fft.fftshift(x),
    "fft.fht": lambda x: fft.fht(col(x), 0.1, 0.5),
    "integrate.cumulative_trapezoid": lambda x: integrate.cumulative_trapezoid(x, axis=0),
    "integrate.cumulative_simpson": lambda x: integrate.cumulative_simpson(x, axis=0),
    "integrate.cubature": lambda x: (
        integrate.cubature(lambda t: ns(t).exp(-x[0, :] * t), like(x, [0.0]), like(x, [1.0])).estimate
    ),
    "elementwise.find_root": lambda x: (
        elementwise.find_root(lambda t, a: t**3 - a, (like(x, 0.0), like(x, 2.0)), args=(x[0, :],)).x
    ),
    "optimize.rosen": lambda x: optimize.rosen(col(x)),
    "optimize.rosen_der": lambda x: optimize.rosen_der(col(x)),
    "linalg.fiedler": lambda x: linalg.fiedler(col(x)),
    "linalg.orthogonal_procrustes": lambda x: linalg.orthogonal_procrustes(x, other(x))[0],
    "constants.convert_temperature": lambda x: constants.convert_temperature(x, "C", "F"),
    "signal.hilbert": lambda x: re_im(signal.hilbert(x, axis=0)),
    "signal.envelope": lambda x: signal.envelope(col(x)),
    "signal.fftconvolve": lambda x: signal.fftconvolve(col(x), x[:5, 1]),
    "signal.resample": lambda x: signal.resample(x, 16),
    "signal.gauss_spline": lambda x: signal.gauss_spline(x, 3),
    "signal.freqz": lambda x: re_im(signal.freqz(col(x), worN=32)[1]),
    "Rotation.as_matrix": lambda x: Rotation.from_euler("xyz", x).as_matrix(),
    "Rotation.as_euler": lambda x: Rotation.from_rotvec(x).as_euler("xyz"),
    "Rotation.magnitude": lambda x: (
        Rotation.from_rotvec(x) * Rotation.from_rotvec(other(x)).inv()
    ).magnitude(),
    "RigidTransform.apply": lambda x: RigidTransform.from_components(x, Rotation.from_rotvec(x)).apply(
        other(x)
    ),
    "special.erf": lambda x: special.erf(x),
    "special.expit": lambda x: special.expit(x),
    "special.gammaln": lambda x: special.gammaln(x),
    "special.ndtr": lambda x: special.ndtr(x),
    "special.log_ndtr": lambda x: special.log_ndtr(x),
    "stats.entropy": lambda x: stats.entropy(x),
    "stats.jarque_bera": lambda x: stats.jarque_bera(x, axis=0).statistic,
    "stats.skewtest.pvalue": lambda x: stats.skewtest(x).pvalue,
    "special.log_softmax": lambda x: special.log_softmax(x, axis=1),
    "stats.boxcox_llf": lambda x: stats.boxcox_llf(0.5, x),
    "integrate.romb": lambda x: integrate.romb(x[:17, :], axis=0),
    "cluster.vq.whiten": lambda x: cluster.vq.whiten(x),
    "Rotation.align_vectors": lambda x: Rotation.align_vectors(x, other(x))[0].as_matrix(),
    "sk.mean_squared_error": lambda x: metrics.mean_squared_error(other(x), x),
    "sk.log_loss": lambda x: metrics.log_loss(labels(x), col(x)),
    "sk.linear_kernel": lambda x: pairwise.linear_kernel(x, other(x)),
    "sk.rbf_kernel(X,X)": lambda x: pairwise.rbf_kernel(x),
    "sk.polynomial_kernel": lambda x: pairwise.polynomial_kernel(x, other(x)),
    "sk.sigmoid_kernel": lambda x: pairwise.sigmoid_kernel(x, other(x)),
    "sk.chi2_kernel": lambda x: pairwise.chi2_kernel(x, other(x)),
    "sk.euclidean_distances": lambda x: pairwise.euclidean_distances(x, other(x)),
    "sk.paired_euclidean_distances": lambda x: pairwise.paired_euclidean_distances(x, other(x)),
    "sk.r2_score(raw_values)": lambda x: metrics.r2_score(other(x), x, multioutput="raw_values"),
    "sk.StandardScaler.transform": lambda x: preprocessing.StandardScaler().fit(other(x)).transform(x),
    "sk.MinMaxScaler.fit_transform": lambda x: preprocessing.MinMaxScaler().fit_transform(x),
    "sk.PCA(eigh).fit_transform": lambda x: decomposition.PCA(2, svd_solver="covariance_eigh").fit_transform(
        x
    ),
    "sk.PCA.transform": lambda x: decomposition.PCA(2, svd_solver="full").fit(other(x)).transform(x),
    "sk.Ridge.fit": lambda x: linear_model.Ridge(solver="svd").fit(x, target(x)).coef_,
    "sk.LDA.predict_proba": lambda x: (
        discriminant_analysis.LinearDiscriminantAnalysis().fit(other(x), labels(x)).predict_proba(x)
    ),
    "sk.GaussianNB.fit": lambda x: naive_bayes.GaussianNB().fit(x, labels(x)).predict_log_proba(other(x)),
    "sk.LogisticRegression.predict_proba": lambda x: (
        linear_model.LogisticRegression().fit(other(x), labels(x)).predict_proba(x)
    ),
    "sk.Nystroem.fit_transform": lambda x: kernel_approximation.Nystroem(
        n_components=4, random_state=0
    ).fit_transform(x),
    "sk.cosine_similarity": lambda x: pairwise.cosine_similarity(x, other(x)),
    "sk.normalize": lambda x: preprocessing.normalize(x),
    "sk.PolynomialFeatures.fit_transform": lambda x: preprocessing.PolynomialFeatures(2).fit_transform(x),
    "sk.PCA.fit_transform": lambda x: decomposition.PCA(2, svd_solver="full").fit_transform(x),
    "sk.LDA.fit": lambda x: discriminant_analysis.LinearDiscriminantAnalysis().fit(x, labels(x)).coef_,
    "stats.tvar": lambda x: stats.tvar(x, (0.3, 0.8), axis=0),
    "sk.StandardScaler.fit_transform": lambda x: preprocessing.StandardScaler().fit_transform(x),
}

# Before SciPy 1.18 some of these convert to NumPy.
DIFFERENTIABLE_FROM_SCIPY_1_18 = {
    "stats.pearsonr": lambda x: stats.pearsonr(x, other(x)).statistic,
    "stats.ttest_ind": lambda x: stats.ttest_ind(x, other(x)).statistic,
    "stats.linregress": lambda x: stats.linregress(col(x), col(x, 1)).slope,
    "integrate.simpson": lambda x: integrate.simpson(x, axis=0),
}

# More of the same, for the newest releases: older ones convert some of them to NumPy.
DIFFERENTIABLE_IN_NEWEST = {
    "special.softmax": lambda x: special.softmax(x, axis=0),
    "special.erfc": lambda x: special.erfc(x),
    "special.erfinv": lambda x: special.erfinv(x),
    "special.ndtri": lambda x: special.ndtri(x),
    "special.logit": lambda x: special.logit(x),
    "special.entr": lambda x: special.entr(x),
    "special.gamma": lambda x: special.gamma(x),
    "special.psi": lambda x: special.psi(x),
    "special.i0": lambda x: special.i0(x),
    "special.i0e": lambda x: special.i0e(x),
    "special.i1": lambda x: special.i1(x),
    "special.i1e": lambda x: special.i1e(x),
    "special.sinc": lambda x: special.sinc(x),
    "special.betaln": lambda x: special.betaln(x, other(x)),
    "special.xlog1py": lambda x: special.xlog1py(x, x),
    "special.gammainc": lambda x: special.gammainc(other(x), x),
    "special.gammaincc": lambda x: special.gammaincc(other(x), x),
    "special.betainc": lambda x: special.betainc(other(x), other(x) + 1, x),
    "special.chdtrc": lambda x: special.chdtrc(other(x), x),
    "special.stdtr": lambda x: special.stdtr(other(x) + 2, x),
    "special.zeta": lambda x: special.zeta(other(x) + 2, x),
    "special.multigammaln": lambda x: special.multigammaln(x + 2, 3),
    "special.polygamma": lambda x: special.polygamma(1, x),
    "stats.hmean": lambda x: stats.hmean(x),
    "stats.kurtosis": lambda x: stats.kurtosis(x),
    "stats.gzscore": lambda x: stats.gzscore(x),
    "stats.differential_entropy": lambda x: stats.differential_entropy(x),
    "stats.circmean": lambda x: stats.circmean(x, axis=0),
    "stats.kstatvar": lambda x: stats.kstatvar(x, axis=0),
    "stats.iqr": lambda x: stats.iqr(x, axis=0),
    "stats.tstd": lambda x: stats.tstd(x, (0.3, 0.8)),
    "stats.tsem": lambda x: stats.tsem(x, (0.3, 0.8)),
    "stats.tmin": lambda x: stats.tmin(x, 0.3),
    "stats.tmax": lambda x: stats.tmax(x, 0.8),
    "stats.lmoment": lambda x: stats.lmoment(x),
    "stats.gmean(weights)": lambda x: stats.gmean(other(x), weights=x),
    "stats.normaltest.pvalue": lambda x: stats.normaltest(x).pvalue,
    "stats.kurtosistest": lambda x: stats.kurtosistest(x).statistic,
    "stats.levene": lambda x: stats.levene(col(x), col(x, 1)).statistic,
    "stats.bartlett": lambda x: stats.bartlett(col(x), col(x, 1)).pvalue,
    "stats.combine_pvalues": lambda x: stats.combine_pvalues(x).pvalue,
    "stats.power_divergence": lambda x: stats.power_divergence(x).pvalue,
    "stats.ttest_1samp.pvalue": lambda x: stats.ttest_1samp(x, 0.5).pvalue,
    "stats.ttest_rel": lambda x: stats.ttest_rel(x, other(x)).statistic,
    "stats.pearsonr.pvalue": lambda x: stats.pearsonr(x, other(x)).pvalue,
    "stats.mode": lambda x: stats.mode(x).mode,
    "stats.alexandergovern": lambda x: stats.alexandergovern(col(x), col(x, 1)).statistic,
    "stats.quantile(p)": lambda x: stats.quantile(other(x), x[:2, :]),
    "fft.irfft": lambda x: fft.irfft(x + 0.5j * x, axis=0),
    "fft.hfft": lambda x: fft.hfft(x + 0.5j * x),
    "fft.rfftn": lambda x: re_im(fft.rfftn(x)),
    "fft.ifht": lambda x: fft.ifht(col(x), 0.1, 0.5),
    "integrate.trapezoid": lambda x: integrate.trapezoid(x, other(x), axis=0),
    "integrate.tanhsinh": lambda x: (
        integrate.tanhsinh(
            lambda t, a: ns(t).exp(-a * t), like(x, 0.0), like(x, 1.0), args=(x[0, :],)
        ).integral
    ),
    "integrate.nsum": lambda x: (
        integrate.nsum(lambda k, a: a**k, like(x, 0.0), like(x, 5.0), args=(x[0, :],)).sum
    ),
    "differentiate.derivative": lambda x: differentiate.derivative(lambda t: t**3, x[0, :]).df,
    "linalg.block_diag": lambda x: linalg.block_diag(x[:2, :], x[2:4, :]),
    "signal.oaconvolve": lambda x: signal.oaconvolve(col(x), x[:3, 1]),
    "signal.hilbert2": lambda x: re_im(signal.hilbert2(x)),
    "signal.freqs": lambda x: re_im(signal.freqs(x[0, :], x[1, :], worN=col(x))[1]),
    "signal.vectorstrength": lambda x: signal.vectorstrength(col(x), 0.7)[0],
    "signal.lp2hp": lambda x: signal.lp2hp(x[0, :], x[1, :], 2.0)[1],
    "signal.zpk2tf": lambda x: signal.zpk2tf(x[0, :], x[1, :], 2.0)[1],
    "signal.correlate(fft)": lambda x: signal.correlate(col(x), x[:5, 1], method="fft"),
    "Rotation.mean": lambda x: Rotation.from_rotvec(x).mean().as_matrix(),
    "Rotation.from_matrix": lambda x: Rotation.from_matrix(Rotation.from_rotvec(x).as_matrix()).as_rotvec(),
    "Rotation.from_matrix(noisy)": lambda x: Rotation.from_matrix(
        like(x, np.eye(3)) + x[:3, :] / 9
    ).as_rotvec(),
    "Rotation.as_mrp": lambda x: Rotation.from_rotvec(x).as_mrp(),
    "Rotation.__pow__": lambda x: (Rotation.from_rotvec(x) ** 0.5).as_quat(),
    "RigidTransform.as_exp_coords": lambda x: (
        RigidTransform.from_components(x, Rotation.from_rotvec(x)).inv().as_exp_coords()
    ),
    "sk.laplacian_kernel": lambda x: pairwise.laplacian_kernel(x, other(x)),
    "sk.cosine_distances": lambda x: pairwise.cosine_distances(x, other(x)),
    "sk.additive_chi2_kernel": lambda x: pairwise.additive_chi2_kernel(x, other(x)),
    "sk.euclidean_distances(X,X)": lambda x: pairwise.euclidean_distances(x),
    "sk.pairwise_distances": lambda x: metrics.pairwise_distances(x, other(x)),
    "sk.paired_cosine_distances": lambda x: pairwise.paired_cosine_distances(x, other(x)),
    "sk.mean_absolute_error(raw_values)": lambda x: metrics.mean_absolute_error(
        other(x), x, multioutput="raw_values"
    ),
    "sk.explained_variance_score(raw_values)": lambda x: metrics.explained_variance_score(
        other(x), x, multioutput="raw_values"
    ),
    "sk.median_absolute_error(raw_values)": lambda x: metrics.median_absolute_error(
        other(x), x, multioutput="raw_values"
    ),
    "sk.MaxAbsScaler.fit_transform": lambda x: preprocessing.MaxAbsScaler().fit_transform(x),
    "sk.KernelCenterer.fit_transform": lambda x: preprocessing.KernelCenterer().fit_transform(x @ x.T),
    "sk.PCA(whiten).fit_transform": lambda x: decomposition.PCA(
        2, whiten=True, svd_solver="full"
    ).fit_transform(x),
    "sk.PCA.score_samples": lambda x: decomposition.PCA(2, svd_solver="full").fit(x).score_samples(other(x)),
    "sk.PCA(randomized).fit_transform": lambda x: decomposition.PCA(
        2, svd_solver="randomized", power_iteration_normalizer="QR", random_state=0
    ).fit_transform(x),
    "sk.Ridge.fit(y)": lambda x: linear_model.Ridge(solver="svd").fit(other(x), x).predict(other(x)),
    "sk.Ridge.fit(sample_weight)": lambda x: (
        linear_model.Ridge(solver="svd").fit(other(x), target(x), col(x)).coef_
    ),
    "sk.RidgeCV.fit": lambda x: linear_model.RidgeCV().fit(x, target(x)).coef_,
    "sk.RidgeClassifier.fit": lambda x: linear_model.RidgeClassifier(solver="svd").fit(x, labels(x)).coef_,
    "sk.LDA.transform": lambda x: (
        discriminant_analysis.LinearDiscriminantAnalysis().fit(x, labels(x)).transform(x)
    ),
    "sk.GaussianMixture.fit": lambda x: (
        mixture.GaussianMixture(2, init_params="random", random_state=0).fit(x).means_
    ),
    "sk.Pipeline.fit": lambda x: (
        pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge(solver="svd"))
        .fit(x, target(x))
        .predict(other(x))
    ),
}

# These may convert to NumPy or to a float on the way.
LEAVE_THE_NAMESPACE = {
    "special.boxcox": lambda x: special.boxcox(x, other(x)),
    "stats.f_oneway": lambda x: stats.f_oneway(x, other(x)).statistic,
    "fft.dct": lambda x: fft.dct(x),
    "linalg.expm": lambda x: linalg.expm(x[:3, :]),
    "signal.convolve": lambda x: signal.convolve(col(x), x[:5, 1]),
    "signal.lfilter": lambda x: signal.lfilter(x[0, :], like(x, [1.0, 0.5]), col(x)),
    "signal.filtfilt": lambda x: signal.filtfilt(like(x, [0.5, 0.5]), like(x, [1.0, 0.1]), col(x)),
    "signal.welch": lambda x: signal.welch(col(x), nperseg=8)[1],
    "signal.detrend": lambda x: signal.detrend(col(x)),
    "ndimage.gaussian_filter": lambda x: ndimage.gaussian_filter(x, 1.0),
    "interpolate.CubicSpline": lambda x: interpolate.CubicSpline(like(x, np.arange(24.0)), col(x))(
        like(x, [1.5, 7.2])
    ),
    "interpolate.RBFInterpolator": lambda x: interpolate.RBFInterpolator(other(x), col(x))(
        other(x)[:4, :] + 0.01
    ),
    "sk.LogisticRegression.fit": lambda x: linear_model.LogisticRegression(tol=1e-10).fit(x, labels(x)).coef_,
    "stats.cramervonmises": lambda x: stats.cramervonmises(col(x), special.ndtr).statistic,
    "stats.trimboth": lambda x: stats.trimboth(x, 0.1).sum(0),
}

ALL = DIFFERENTIABLE | DIFFERENTIABLE_FROM_SCIPY_1_18 | DIFFERENTIABLE_IN_NEWEST | LEAVE_THE_NAMESPACE
