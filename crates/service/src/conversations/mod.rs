//! Finding conversations again.
