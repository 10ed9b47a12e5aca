//! polder's adapters for batch systems.
