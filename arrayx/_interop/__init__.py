"""`enable_dispatch`: all that knows the insides of scikit-learn, SciPy, joblib and einops."""
