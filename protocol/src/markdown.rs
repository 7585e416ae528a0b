//! Labelled sections of Markdown, as people and models write them.

/// A line that may start a section.
pub struct Label<'a> {
    /// In lower case.
    pub name: String,
    /// What follows it on its line.
    pub rest: &'a str,
    /// Whether it is a heading or bold, and so surely meant as a label.
    pub marked: bool,
}

impl<'a> Label<'a> {
    /// Reads `## Name`, `**Name:** rest`, `**Name**: rest`, `Name: rest` and `- **Name:** rest`.
    pub fn of(line: &'a str) -> Option<Self> {
        if line.starts_with("    ") || line.starts_with('\t') {
            return None;
        }
        let line = line.trim();
        let (heading, bulleted) = (line.starts_with('#'), without_bullet(line).is_some());
        let text = line.trim_start_matches('#').trim_start();
        let text = without_bullet(text).unwrap_or(text);
        let bold = ["**", "__"].into_iter().find(|mark| text.starts_with(mark));
        let (name, rest) = match (text.split_once(':'), bold) {
            (Some((name, rest)), Some(mark)) if !name.ends_with(mark) => {
                (name, rest.strip_prefix(mark).unwrap_or(rest))
            }
            (Some(parts), _) => parts,
            (None, _) if heading || bold.is_some_and(|mark| text.ends_with(mark)) => (text, ""),
            (None, _) => return None,
        };
        let name = name
            .trim_matches(['*', '_', '#', ' '])
            .to_lowercase()
            .replace(['_', '-'], " ");
        Some(Self {
            name,
            rest: rest.trim(),
            marked: heading || (bold.is_some() && !bulleted),
        })
    }
}

/// The text of a list item, if `line` is one.
pub fn without_bullet(line: &str) -> Option<&str> {
    let numbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = if numbered.len() < line.len() {
        numbered.strip_prefix(['.', ')'])
    } else {
        line.strip_prefix(['-', '*', '+', '•'])
    };
    rest?.strip_prefix(' ').map(str::trim_start)
}

/// Whether `line` opens or closes a block of code.
pub fn is_fence(line: &str) -> bool {
    line.starts_with("```") || line.starts_with("~~~")
}

/// Text with one kind of line ending, and no byte order mark, terminal colour or other escape.
pub fn plain(text: &str) -> String {
    let text = text
        .replace('\u{feff}', "")
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    let mut pieces = text.split('\x1b');
    let uncoloured = |piece| {
        let code = str::strip_prefix(piece, '[').unwrap_or(piece);
        code.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';')
            .strip_prefix('m')
            .unwrap_or(code)
    };
    pieces
        .next()
        .into_iter()
        .chain(pieces.map(uncoloured))
        .collect()
}
