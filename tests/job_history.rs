//! What redaction, deletion and a long history do to jobs.
