//! What a long history does to mail and notes.
