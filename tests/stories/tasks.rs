//! The task board, from the command line.
