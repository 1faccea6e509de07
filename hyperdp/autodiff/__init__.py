"""What the bridges to torch and JAX share: queries as differentiable functions of arrays."""
