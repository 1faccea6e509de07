"""The bridge to JAX. The models take JAX arrays without this import."""
