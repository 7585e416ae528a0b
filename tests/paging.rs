//! Lists that are longer than a page.
