//! Searching a project's files.
