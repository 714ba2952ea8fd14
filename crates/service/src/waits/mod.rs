//! What agents wait for.
