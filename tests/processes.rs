//! The programs that termlink starts, and how they end.
