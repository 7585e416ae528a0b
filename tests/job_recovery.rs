//! What becomes of a job when its hub or its worker stops.
