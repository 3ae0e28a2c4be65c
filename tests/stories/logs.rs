//! The log, and `relay logs`.
