"""Support vector machines: scikit-learn's solvers train them, and matrix products on stored arrays evaluate them."""
